"""The stored forms are kept for ever, so these bytes are built here as docs/scale.md describes them."""

import math
import struct

import msgspec
import pytest
import zstandard

from tests.past import FIRST_CARD, arrival, card
from wavewatch.app.nodes.batches import pack_batch, unpack_batch
from wavewatch.app.nodes.history import formats
from wavewatch.app.nodes.stored_pulse import unpack_pulse
from wavewatch.app.nodes.summaries import summarise

pytestmark = pytest.mark.synthetic
RELEASED = """utilization_percent memory_activity_percent memory_used_bytes power_watts power_limit_watts
temperature_celsius memory_temperature_celsius core_clock_mhz memory_clock_mhz engine_active_percent
compute_units_active_percent occupancy_percent integer_percent tensor_percent fp64_percent fp32_percent
fp16_percent dram_percent pcie_sent_bytes_per_s pcie_received_bytes_per_s link_sent_bytes_per_s
link_received_bytes_per_s corrected_errors uncorrected_errors"""


def known(point):
    values = formats.unpack_gauges(formats.point_gauges(point))
    assert len(values) == len(formats.GAUGES)
    return [value for value in values if not math.isnan(value)]


def test_gauges_keep_their_positions():
    assert list(formats.GAUGES[:24]) == RELEASED.split()


@pytest.mark.parametrize("width", [2, 24, 99])
def test_version_1_is_read_with_fewer_gauges_or_more(width):
    rows = [struct.pack(f"<iI{width}f", ms, 7, *range(width)) for ms in (-5, 10_000)]
    planes = bytes(row[position] for position in range(len(rows[0])) for row in rows)
    chunk = formats.Chunk(struct.pack("<BHI", 1, width, 2) + zstandard.compress(planes))
    expected = list(range(min(width, len(formats.GAUGES))))
    assert (tuple(chunk.times_ms()), [known(point) for point in chunk.points()]) == (
        (-5, 10_000),
        [expected] * 2,
    )

    sample = b"\x01" + msgspec.msgpack.encode([[FIRST_CARD], rows[1][8:]])
    assert formats.points_by_unit(2, [(7210.0, 2**32 + 7, sample)]) == {FIRST_CARD: [chunk.point(1)]}


def test_a_later_version_is_not_misread():
    with pytest.raises(formats.NewerFormat, match="version 2"):
        formats.Chunk(b"\x02" + formats.pack_chunk([])[1:])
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
