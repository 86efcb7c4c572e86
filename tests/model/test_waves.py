"""The invariants of a look's records."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.model.strategies import looks, quick
from wavewatch.model.common import InvalidRecord
from wavewatch.model.places import Frame, Place
from wavewatch.model.waves import Cluster, Dispatch, LaneGroup, Look, Wave, Workgroup

pytestmark = pytest.mark.synthetic
WAVE = Wave(number=0, lanes=(LaneGroup(1, 0),))
TRIPLES = st.tuples(*[st.integers(1, 6)] * 3)


def workgroup(at):
    return Workgroup(coordinate=at, waves=(WAVE,))


def dispatch(*coordinates, cluster=None, **sizes):
    clusters = tuple(Cluster(coordinate=cluster, workgroups=(workgroup(at),)) for at in coordinates)
    return Dispatch(id="1", kernel=None, clusters=clusters, **sizes)


BROKEN = {
    "has no lanes": lambda: Wave(number=0, lanes=()),
    "at two places": lambda: Wave(number=0, lanes=(LaneGroup(3, 0), LaneGroup(6, 1))),
    "beyond 64": lambda: Wave(number=0, lanes=(LaneGroup(2**64, 0),)),
    "has no waves": lambda: Workgroup(coordinate=None, waves=()),
    "wave is listed twice": lambda: Workgroup(coordinate=(0, 0, 0), waves=(WAVE, WAVE)),
    "has no workgroups": lambda: Cluster(coordinate=(0, 0, 0), workgroups=()),
    "only cluster mode": lambda: Cluster(coordinate=None, workgroups=(workgroup(None),) * 2),
    "empty dimension": lambda: dispatch(grid_size=(4, 0, 1)),
    "split workgroups": lambda: dispatch(cluster_size=(96, 1, 1), workgroup_size=(64, 1, 1)),
    r"\(1,0,0\) is listed twice": lambda: dispatch((1, 0, 0), (1, 0, 0)),
    "outside its grid": lambda: dispatch((2, 0, 0), grid_size=(128, 1, 1), workgroup_size=(64, 1, 1)),
    "outside its cluster": lambda: dispatch(
        (2, 0, 0), cluster=(0, 0, 0), cluster_size=(128, 1, 1), workgroup_size=(64, 1, 1)
    ),
    "dispatch is listed twice": lambda: Look(vendor="amd", dispatches=(dispatch(),) * 2),
    "has no device": lambda: Look(vendor="amd", dispatches=(replace(dispatch(), device=1),)),
    "no listed place": lambda: Look(vendor="amd", dispatches=(dispatch((0, 0, 0)),)),
    "no time": lambda: Look(vendor="amd", taken_at=float("nan")),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_invariant_is_refused(message):
    with pytest.raises(InvalidRecord, match=message):
        BROKEN[message]()


@quick
@given(size=TRIPLES, shape=TRIPLES, cluster=TRIPLES, offset=TRIPLES)
def test_a_workgroups_place_in_its_cluster_is_derived(size, shape, cluster, offset):
    inside = tuple(o % n for o, n in zip(offset, shape, strict=True))
    at = tuple(c * n + i for c, n, i in zip(cluster, shape, inside, strict=True))
    cluster_size = tuple(n * s for n, s in zip(shape, size, strict=True))
    made = dispatch(at, cluster=cluster, cluster_size=cluster_size, workgroup_size=size)
    (resident,) = made.residents()
    assert made.workgroups_in_cluster == shape
    assert made.coordinate_in_cluster(resident.cluster, resident.workgroup) == inside


def test_the_last_workgroup_of_a_grid_may_be_partial():
    assert dispatch((1, 0, 0), grid_size=(65, 1, 1), workgroup_size=(64, 1, 1)).workgroups_in_grid == (
        2,
        1,
        1,
    )


@quick
@given(looks())
def test_every_wave_of_a_look_has_its_own_key(look):
    keys = [resident.key for each in look.dispatches for resident in each.residents()]
    assert len(set(keys)) == len(keys) > 0


def test_a_place_is_named_by_the_users_own_line():
    header = Frame(function="sync", file="/cuda/include/sync.h", line=7, toolkit=True)
    assert Place(pc="0x10", frames=(header, Frame(file="/src/a.cu", line=3))).label == "a.cu:3"
    assert Place(pc="0x10", frames=(header,)).label == "sync.h:7"
    assert Place(pc="0x10").label == "0x10"
