"""The stored forms are kept for ever, so these bytes are built here as docs/scale.md describes them."""

import math
import operator
import random
import struct

import msgspec
import pytest
import zstandard
from sqlalchemy import insert, select

from tests.past import FIRST_CARD, PastNode, arrival, card, compact_all
from tests.serving import START
from wavewatch.app.nodes.batches import pack_batch, unpack_batch
from wavewatch.app.nodes.history import formats
from wavewatch.app.nodes.history.chunk_formats import open_chunk, pack_chunk
from wavewatch.app.nodes.history.tables import chunks
from wavewatch.app.nodes.stored_pulse import unpack_pulse
from wavewatch.app.nodes.summaries import summarise

pytestmark = pytest.mark.synthetic
RELEASED = """utilization_percent memory_activity_percent memory_used_bytes power_watts power_limit_watts
temperature_celsius memory_temperature_celsius core_clock_mhz memory_clock_mhz engine_active_percent
compute_units_active_percent occupancy_percent integer_percent tensor_percent fp64_percent fp32_percent
fp16_percent dram_percent pcie_sent_bytes_per_s pcie_received_bytes_per_s link_sent_bytes_per_s
link_received_bytes_per_s corrected_errors uncorrected_errors"""


def known(gauges):
    return [value for value in struct.unpack(f"<{len(formats.GAUGES)}f", gauges) if not math.isnan(value)]


def planes(rows, positions):
    return zstandard.compress(bytes(row[position] for position in positions for row in rows))


def version_1(points):
    rows = [struct.pack("<iI", ms, identity) + gauges for ms, identity, gauges in zip(*points, strict=True)]
    return struct.pack("<BHI", 1, len(rows[0]) // 4 - 2, len(rows)) + planes(rows, range(len(rows[0])))


def version_2(points):
    times = [struct.pack("<iI", ms, (identity - ms) % 2**32) for ms, identity, _ in zip(*points, strict=True)]
    first = points.gauges[0]
    lower, upper = ([at for at in range(len(first)) if at % 4 in half] for half in ((0, 1), (2, 3)))
    changes = [bytes(map(operator.xor, row, first)) for row in points.gauges]
    parts = (
        bytes(first[at] for at in upper),
        planes(times, range(8)),
        planes(points.gauges, lower),
        planes(changes, upper),
    )
    return b"\x02" + msgspec.msgpack.encode(parts)


def test_gauges_keep_their_positions():
    assert list(formats.GAUGES[:24]) == RELEASED.split()


@pytest.mark.parametrize("version", [version_1, version_2])
@pytest.mark.parametrize("width", [2, 24, 99])
def test_a_chunk_is_read_with_fewer_gauges_or_more(version, width):
    values = [[start + n * 1.0009765625 for n in range(width)] for start in (-3, 700)]
    rows = [struct.pack(f"<{width}f", *each) for each in values]
    chunk = open_chunk(version(formats.Points([-5, 10_000], [2**32 - 1, 7], rows)))
    times_ms, identities, gauges = chunk.points()
    assert (times_ms, identities) == ([-5, 10_000], [2**32 - 1, 7])
    assert [known(each) for each in gauges] == [each[: len(formats.GAUGES)] for each in values]
    assert (chunk.gauges([1]), chunk.gauges([])) == (gauges[1:], [])

    sample = b"\x01" + msgspec.msgpack.encode([["other", FIRST_CARD], b"".join(rows)])
    assert formats.points_by_unit(2, [(7210.0, 2**32 + 7, sample)])[FIRST_CARD] == ([10_000], [7], gauges[1:])


@pytest.mark.parametrize("count", [1, 2, 360, 5000])
def test_a_chunk_keeps_every_bit(count):
    chance = random.Random(count)
    points = formats.Points(
        sorted(chance.randrange(-40_000, 3_640_000) for _ in range(count)),
        [chance.getrandbits(32) for _ in range(count)],
        [chance.randbytes(formats.GAUGES_BYTES) for _ in range(count)],
    )
    assert open_chunk(pack_chunk(points)).points() == points


def test_version_2_is_the_smaller_for_noisy_gauges():
    chance, times = random.Random(1), [10_000 * step + step % 17 for step in range(360)]
    rows = [struct.pack("<24f", *(3**n * chance.gauss(1, 0.005 * (n % 2)) for n in range(24))) for _ in times]
    points = formats.Points(times, [ms + 10**9 for ms in times], rows)
    assert len(pack_chunk(points)) < 0.9 * len(version_1(points))


def test_late_pulses_are_merged_into_a_chunk_of_version_1(server):
    node, hour = PastNode(server), int(START // 3600) - 1
    server.now += 600
    times = [hour * 3600 + seconds for seconds in (0, 10, 20)]
    rows = [formats.pack_gauges(card(power_watts=watts).gauges) for watts in (1.5, 3.5)]
    old = version_1(formats.Points([0, 20_000], [at * 1000 % 2**32 for at in times[::2]], rows))
    with server.context.database.write() as db:
        db.execute(
            insert(chunks).values(hour=hour, node_id=node.id, unit=FIRST_CARD, point_count=2, points=old)
        )
    assert node.history() == {"times": times[::2], "gauges": {"power_watts": [1.5, 3.5]}}
    node.send(
        times[1:], lambda at: [card(power_watts=2.5 if at == times[1] else 3.5)]
    )  # the last is a repeat
    compact_all(server)
    assert node.history() == {"times": times, "gauges": {"power_watts": [1.5, 2.5, 3.5]}}
    with server.context.database.read() as db:
        assert [(row.point_count, row.points[0]) for row in db.execute(select(chunks))] == [(3, 2)]


def test_a_later_version_is_not_misread():
    with pytest.raises(formats.NewerFormat, match="version 3"):
        open_chunk(b"\x03anything")
    with pytest.raises(formats.NewerFormat, match="version 2"):
        formats.points_by_unit(0, [(0, 0, b"\x02")])
    assert unpack_batch(b"\x02anything") == []


def test_a_batch_of_the_first_release_is_read():
    body = zstandard.compress(arrival(1, 4.0, card(activity="idle")).body)
    pulse = summarise(1, 5.0, unpack_pulse(body), body)
    released = [5.0, 4.0, 10, body, pulse.processes, [FIRST_CARD], ["idle"], pulse.gauges]
    packed = pack_batch([(1, 0.5, pulse)])
    ((_, _, fields),) = msgspec.msgpack.decode(zstandard.decompress(packed[1:]))
    assert (packed[0], fields[:8]) == (1, released)
    old = b"\x01" + zstandard.compress(msgspec.msgpack.encode([[1, 0.5, released]]))
    assert unpack_batch(old) == unpack_batch(packed) == [(1, 0.5, pulse)]
