"""Valid records of any shape, for property tests."""

from hypothesis import settings
from hypothesis import strategies as st

from wavewatch.model.places import Frame, Place
from wavewatch.model.waves import Cluster, Dispatch, LaneGroup, Look, Wave, Workgroup

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
PLACE_COUNT = 4
WAITS = st.sampled_from([None, "barrier", "cluster-barrier", "polled-barrier", "convergence"])


@st.composite
def places(draw, number):
    frames = draw(st.sampled_from([(), (Frame(function="f(int)", file="/src/a.cu", line=number + 1),)]))
    if not draw(st.booleans()):
        return Place(pc=hex(16 * number), frames=frames)
    loop = draw(st.sampled_from([None, "computing", "polling"]))
    return Place(
        pc=hex(16 * number),
        frames=frames,
        code_read=True,
        wait=draw(WAITS),
        loop=loop,
        loop_start=loop and hex(draw(st.integers(0, 1))),
        loop_has_barrier=bool(loop) and draw(st.booleans()),
    )


@st.composite
def waves(draw, number, faults):
    masks = draw(st.sampled_from([(0,), (2**32 - 1,), (2**64 - 1,), (1, 2**32 - 2)]))
    return Wave(
        number=number,
        lanes=tuple(LaneGroup(mask, draw(st.integers(0, PLACE_COUNT - 1))) for mask in masks),
        slot=number,
        held_by=draw(st.sampled_from([None, None, "barrier"])),
        exception=draw(st.sampled_from([None, None, "illegal address"])) if faults else None,
        changed_registers=draw(st.sampled_from([None, 0, 0, 3])),
    )


@st.composite
def dispatches(draw, name, faults):
    width = draw(st.sampled_from([1, 2]))
    clusters = []
    for x in draw(st.lists(st.integers(0, 3), min_size=1, max_size=2, unique=True)):
        workgroups = tuple(
            Workgroup(
                coordinate=(x * width + offset, 0, 0),
                waves=tuple(draw(waves(n, faults)) for n in range(draw(st.integers(1, 3)))),
            )
            for offset in range(width)
        )
        clusters.append(Cluster(coordinate=(x, 0, 0) if width > 1 else None, workgroups=workgroups))
    return Dispatch(
        id=name,
        kernel=f"kernel_{name}(int)",
        clusters=tuple(clusters),
        grid_size=(1024, 1, 1),
        cluster_size=(256, 1, 1) if width > 1 else None,
        workgroup_size=(128, 1, 1),
    )


@st.composite
def looks(draw, faults=False):
    return Look(
        vendor="nvidia",
        dispatches=tuple(draw(dispatches(name, faults)) for name in draw(st.sampled_from(["a", "b", "ab"]))),
        places=tuple(draw(places(number)) for number in range(PLACE_COUNT)),
    )
