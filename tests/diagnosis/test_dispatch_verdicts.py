"""Verdicts and suspects from made-up looks, above all those of text sources: cut, sampled, with no code."""

from dataclasses import replace

import pytest

from wavewatch.diagnosis.findings import diagnose
from wavewatch.model.findings import Findings, Series
from wavewatch.model.places import Frame, Place
from wavewatch.model.waves import Cluster, Dispatch, LaneGroup, Look, Wave, Workgroup

pytestmark = pytest.mark.synthetic
PLACES = {
    "poll": Place(pc="0x10", code_read=True, loop="polling", loop_start="0x10"),
    "barrier": Place(pc="0x50", code_read=True, wait="barrier"),
    "compute": Place(pc="0x90", code_read=True, loop="computing", loop_start="0x80"),
    "nvshmem": Place(pc="0xa0", frames=(Frame(function="nvshmem_int_wait_until(int*)"),)),
    "after-barrier": Place(pc="0xc0", code_read=True, wait="barrier", loop="polling", loop_start="0xc0"),
    "same-loop": Place(pc="0xf0", code_read=True, loop="polling", loop_start="0xc0"),
    "a": Place(pc="0x100"),
    "b": Place(pc="0x104"),
    "c": Place(pc="0x200"),
}


def wave(number, place, changed=0, mask=2**64 - 1):
    return Wave(number=number, lanes=(LaneGroup(mask, list(PLACES).index(place)),), changed_registers=changed)


def look(*workgroups, cut=False, kernel="k(int)", placed=True):
    """A workgroup is None, the names of its waves' places, or the waves."""
    clusters = []
    for x, each in enumerate(workgroups):
        if each:
            waves = [wave(n, name) for n, name in enumerate(each.split())] if isinstance(each, str) else each
            group = Workgroup(coordinate=(x, 0, 0) if placed else None, waves=tuple(waves))
            clusters.append(Cluster(coordinate=None, workgroups=(group,)))
    dispatches = (Dispatch(id="1", kernel=kernel, clusters=tuple(clusters)),) if clusters else ()
    return Look(vendor="nvidia", dispatches=dispatches, places=tuple(PLACES.values()), cut=cut)


def judge(*looks, **options):
    return diagnose(Findings(series=(Series(looks=looks),)), **options).dispatches[0]


def numbers(found):
    return [suspect.wave for suspect in found.suspects]


@pytest.mark.parametrize(
    ("earlier", "later", "verdict"),
    [
        (look("poll"), look("poll"), "stuck"),
        (look("poll"), look([wave(0, "poll", changed=1)]), "polling"),
        (look("poll"), look([wave(0, "poll", changed=None)]), "polling"),
        (look("compute"), look([wave(0, "compute", changed=1)]), "working"),
        (look("compute"), look("compute"), "stuck"),
        (look("compute"), look([wave(0, "poll", changed=9)]), "polling"),
        (look("a"), look([wave(0, "b", changed=9)]), "polling"),
        (look("poll"), look(None, "poll"), "working"),
        (look("poll poll"), look("poll"), "working"),
        (look("poll"), look([wave(0, "poll", mask=1)]), "working"),
        (look("poll"), look([wave(0, "poll", mask=0)]), "stuck"),
        (look("poll"), look(), "working"),
        (look(), look("poll"), "working"),
        (look("poll", kernel="other()"), look("poll"), "working"),
        (look("a", kernel="ncclDevKernel_Generic"), look("a", kernel="ncclDevKernel_Generic"), "waiting"),
        (look("nvshmem"), look("nvshmem"), "waiting"),
        (look("poll"), look([replace(wave(0, "poll"), exception="memory violation")]), "faulted"),
    ],
)
def test_the_first_rule_that_fits(earlier, later, verdict):
    assert judge(earlier, later).verdict == verdict


def test_busy_counters_mean_work():
    assert judge(look("poll"), look("poll"), counters_busy=True).verdict == "working"


@pytest.mark.parametrize(
    ("earlier", "later", "verdict"),
    [
        (look("poll"), look("poll", "poll", cut=True), "working"),
        (look("poll", "poll", cut=True), look("poll"), "working"),
        (look("poll", cut=True), look(), "working"),
        (look(), look("poll", cut=True), "working"),
        (look("poll", cut=True), look([wave(0, "poll", mask=1)], cut=True), "working"),
        (look("poll", "poll"), look("poll", cut=True), "unknown"),
        (look("poll", cut=True), look("poll", "poll"), "unknown"),
        (look("poll", cut=True), look(None, "poll", cut=True), "unknown"),
        (look("poll"), look(cut=True), "unknown"),
        (look("poll"), look("poll", cut=True), "polling"),
    ],
)
def test_a_cut_look_proves_only_what_it_holds(earlier, later, verdict):
    found = judge(earlier, later)
    assert found.verdict == verdict
    assert verdict != "unknown" or found.summary.endswith(
        "Two whole snapshots would show whether it advances."
    )


def test_waves_with_no_identity_are_counted():
    three, two = (look([wave(None, "a")] * number, placed=False) for number in (3, 2))
    assert (judge(three, three).verdict, judge(three, two).verdict) == ("stuck", "working")


@pytest.mark.parametrize(
    ("places", "sampled", "verdict"),
    [
        ("poll barrier barrier", [0], "stuck"),
        ("poll barrier barrier", [1, 2], "polling"),
        ("a a a a", [0], "stuck"),
        ("a a c c", [0, 1], "polling"),
        ("a a c c", [0, 3], "stuck"),
    ],
)
def test_registers_of_a_sample(places, sampled, verdict):
    waves = [wave(n, name, 0 if n in sampled else None) for n, name in enumerate(places.split())]
    assert judge(look(places), look(waves)).verdict == verdict


@pytest.mark.parametrize(
    ("earlier", "later", "suspects"),
    [
        ("c c a c", "c c a c", [2]),
        ("a a c c", "a a c c", []),
        ("a a a a", "b b a b", []),
        ("a a a c", "b b a c", [0, 1, 2]),
        ("barrier barrier barrier a a b", "barrier barrier barrier a a b", [3, 4, 5]),
        ("barrier c c c a", "barrier c c c a", [4]),
        ("barrier a a a", "barrier a a a", [1, 2, 3]),
        ("poll c c c", "poll c c c", [0]),
    ],
)
def test_suspects_where_code_is_unread(earlier, later, suspects):
    assert sorted(numbers(judge(look(earlier), look(later)))) == suspects


@pytest.mark.parametrize(
    ("places", "suspects"),
    [
        ("after-barrier barrier barrier", [0]),
        ("after-barrier after-barrier", [0, 1]),
        ("after-barrier same-loop barrier", [0, 1]),
        ("after-barrier after-barrier poll", [2]),
    ],
)
def test_a_poll_that_begins_just_after_a_barrier(places, suspects):
    assert sorted(numbers(judge(look(places), look(places)))) == suspects


@pytest.mark.parametrize(
    ("workgroups", "sentence"),
    [
        (["c a"], "Both waves of k are at 0x200 and 0x100."),
        (["c c a"], "Wave 2 of workgroup (0,0,0) is at 0x100 in k, apart from the other 2 waves."),
        (["barrier"], "The only wave of k waits at a barrier, at 0x50, and no other wave is left to arrive."),
        (
            ["poll barrier", "barrier barrier"],
            "Wave 0 of workgroup (0,0,0) spins at 0x10 in k, and 1 wave of its workgroup waits for it.",
        ),
        (
            ["poll barrier", "poll barrier", "barrier"],
            "Wave 0 of workgroup (0,0,0) and 1 more wave spin at 0x10 in k, and 2 waves wait for them.",
        ),
    ],
)
def test_sentences(workgroups, sentence):
    assert judge(look(*workgroups), look(*workgroups)).summary == sentence
