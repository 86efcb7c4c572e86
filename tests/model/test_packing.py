"""Findings survive packing, and nothing else gets through it."""

import contextlib

import msgspec
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from tests.model.strategies import looks, quick
from wavewatch.diagnosis.findings import diagnose
from wavewatch.formats.errors import FormatError
from wavewatch.formats.packing import LARGEST_UNPACKED, pack, unpack
from wavewatch.model.findings import Findings, Series
from wavewatch.model.places import Place
from wavewatch.model.waves import Cluster, Dispatch, LaneGroup, Look, Wave, Workgroup

pytestmark = pytest.mark.synthetic
SERIES = st.lists(looks(faults=True), min_size=1, max_size=2).map(lambda each: Series(looks=tuple(each)))
FINDINGS = st.lists(SERIES, max_size=2).map(lambda each: Findings(series=tuple(each), notes=("a note",)))

WAVES = tuple(Wave(number=number, lanes=(LaneGroup(1, 0),)) for number in range(2))
CLUSTER = Cluster(coordinate=(0, 0, 0), workgroups=(Workgroup(coordinate=(0, 0, 0), waves=WAVES),))
DISPATCH = Dispatch(id="1", kernel="k", clusters=(CLUSTER,), grid_size=(64, 1, 1), workgroup_size=(64, 1, 1))
LOOK = Look(vendor="nvidia", dispatches=(DISPATCH,), places=(Place(pc="0x10"),))
RAW = zstandard.decompress(pack(Findings(series=(Series(looks=(LOOK, LOOK)),))))


@quick
@given(FINDINGS)
def test_round_trip(findings):
    assert unpack(pack(findings)) == findings


@pytest.mark.parametrize("blob", [b"", b"junk", zstandard.compress(b"\xc1"), zstandard.compress(RAW)[:-9]])
def test_what_is_not_packed_findings(blob):
    with pytest.raises(FormatError):
        unpack(blob)


def test_a_bomb():
    with pytest.raises(FormatError, match="more than 64 MiB"):
        unpack(zstandard.compress(bytes(LARGEST_UNPACKED + 1), 1))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 2, "newer wavewatch"),
        (["columns"], [], "do not match the dispatches"),
        (["columns", 0, "wave_counts"], [3], "do not match the columns"),
        (["columns", 0, "slot"], [1], "shorter"),
        (["columns", 0, "number"], [1, 1], "listed twice"),
        (["columns", 0, "cluster_shapes"], [[0, 1, 1]], "empty dimension"),
        (["columns", 0, "lanes"], [[[1, 5]], [[1, 0]]], "no listed place"),
        (["findings", "series", 0, "looks"], [], "no looks"),
    ],
)
def test_columns_that_lie(path, value, message):
    packed = target = msgspec.msgpack.decode(RAW)
    for step in path[:-1]:
        target = target[step]
    target[path[-1]] = value
    with pytest.raises(FormatError, match=message):
        unpack(zstandard.compress(msgspec.msgpack.encode(packed)))


def test_every_altered_byte_is_refused_or_can_be_judged():
    judged = 0
    for at in range(len(RAW)):
        for byte in (0x00, 0x90, 0xC0, 0xFF):
            with contextlib.suppress(FormatError):
                judged += bool(diagnose(unpack(zstandard.compress(RAW[:at] + bytes([byte]) + RAW[at + 1 :]))))
    assert 0 < judged < 4 * len(RAW)
