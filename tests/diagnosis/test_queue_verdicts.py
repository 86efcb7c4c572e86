"""The verdicts of queues and groups across looks."""

from dataclasses import replace

import pytest

from tests.command import wavewatch, wavewatch_json
from tests.formats.intel.texts import IN_A_JOB, OPEN_ENDED, WAITING, block, group_of_three, guc_info, judged
from wavewatch.diagnosis.findings import diagnose
from wavewatch.formats.intel.guc_info import parse
from wavewatch.model.findings import Findings, Series
from wavewatch.model.places import Place
from wavewatch.model.queues import Queue
from wavewatch.model.waves import Cluster, Dispatch, LaneGroup, Look, Wave, Workgroup

pytestmark = pytest.mark.synthetic

CASES = {
    "idle": ({}, {}, "clear"),
    "jobs end": (WAITING, WAITING | {"ended": 45}, "working"),
    "jobs end across zero": ({"ended": -2}, {"ended": 3}, "working"),
    "jobs end across the wrap": ({"ended": 2**31 - 1}, {"ended": -(2**31)}, "working"),
    "a job begins": (WAITING, IN_A_JOB, "working"),
    "never starts, and the tail moves": (WAITING, {"tail": 1120}, "stuck"),
    "never starts, after the ring wrapped": ({"tail": 64}, {"tail": 64}, "stuck"),
    "never starts, long-running": (WAITING, WAITING | {"timeout": OPEN_ENDED["timeout"]}, "stuck"),
    "queued only now": ({}, WAITING, "unknown"),
    "the head moves": (WAITING, WAITING | {"head": 808}, "unknown"),
    "it got time": (WAITING, WAITING | {"ticks": 0x6000}, "unknown"),
    "on the hardware": (WAITING | {"ticks": 1}, WAITING | {"ticks": 1}, "unknown"),
    "one job with a time limit": (IN_A_JOB, IN_A_JOB, "stuck"),
    "one job with none": (OPEN_ENDED, OPEN_ENDED, "unknown"),
    "one job, in teardown": (OPEN_ENDED, IN_A_JOB | {"timeout": 0}, "unknown"),
    "the id is reused": (WAITING, WAITING | {"context": 0x777000}, "unknown"),
    "the seqno goes back": (WAITING, WAITING | {"ended": -128}, "unknown"),
    "suspended": (WAITING, WAITING | {"state": 0x21}, "unknown"),
    "resumed": (WAITING | {"state": 0x21}, WAITING, "unknown"),
    "reset": (WAITING, WAITING | {"state": 0x41}, "faulted"),
    "banned": ({}, {"state": 0x201}, "faulted"),
    "wedged while killed": (WAITING, WAITING | {"state": 0x181}, "faulted"),
    "killed": (WAITING, WAITING | {"state": 0x289}, "clear"),
    "destroyed": (WAITING, WAITING | {"state": 0x11}, "clear"),
}


@pytest.mark.parametrize(("before", "after", "verdict"), CASES.values(), ids=CASES)
def test_one_queue(tmp_path, before, after, verdict):
    result = judged(tmp_path, guc_info(block(3, **before)), guc_info(block(3, **after)))
    assert (result.verdict, [each.verdict for each in result.queues]) == (verdict, [verdict])


def test_one_look_cannot_tell(tmp_path):
    assert judged(tmp_path, guc_info(block(3, **WAITING))).verdict == "unknown"


def test_only_the_last_two_looks_count(tmp_path):
    waiting = guc_info(block(3, **WAITING))
    assert judged(tmp_path, waiting, waiting, guc_info(block(3, ended=42))).verdict == "working"


def test_a_fault_counts_though_its_queue_is_gone(tmp_path):
    assert (
        judged(tmp_path, guc_info(block(1), block(3, state=0x241)), guc_info(block(1))).verdict == "faulted"
    )


@pytest.mark.parametrize(("gap_s", "verdict"), [(2, "unknown"), (6, "stuck")])
def test_a_job_within_its_time_limit_is_not_stuck(gap_s, verdict):
    (look,) = parse(guc_info(block(3, **IN_A_JOB)))
    looks = (replace(look, taken_at=100), replace(look, taken_at=100 + gap_s))
    assert diagnose(Findings(series=(Series(looks=looks),))).verdict == verdict


def test_one_member_that_never_starts_makes_its_group_stuck(tmp_path):
    files = [tmp_path / "first", tmp_path / "second"]
    for file, ended in zip(files, (41, 50), strict=True):
        file.write_text(
            guc_info(group_of_three({"ended": ended}, WAITING), block(30, group=(30, 0), ended=ended))
        )
    result = wavewatch_json("diagnose", *files)
    assert result["verdict"] == "stuck"
    assert [(each["primary"], each["verdict"]) for each in result["queue_groups"]] == [
        (7, "stuck"),
        (30, "working"),
    ]
    stuck = result["queue_groups"][0]
    assert [(queue["id"], queue["position"]) for queue in stuck["queues"]] == [(7, 0), (8, 1), (12, 15)]
    assert (stuck["suspects"], stuck["timeslice_us"], stuck["engine_mask"]) == ([12], 2000, 15)
    assert "queue 12, at position 15, has work that never starts" in result["summary"]
    assert "position 15" in wavewatch("diagnose", *files).stdout


def test_a_suspended_primary_pauses_its_secondaries(tmp_path):
    text = guc_info(group_of_three({"state": 0x21}, WAITING))
    assert judged(tmp_path, text, text).verdict == "unknown"


def amd_look(read, kernel_id=None, **more):
    """Queue 1 carries the dispatch. Queue 2 waits behind a barrier packet."""
    wave = Wave(number=0, lanes=(LaneGroup(1, 0),))
    cluster = Cluster(coordinate=None, workgroups=(Workgroup(coordinate=(0, 0, 0), waves=(wave,)),))
    return Look(
        vendor="amd",
        places=(Place(pc="0x10"),),
        dispatches=(Dispatch(id=kernel_id, kernel="k", queue=1, clusters=(cluster,)),) if kernel_id else (),
        queues=(
            Queue(id=1, kind="compute", read_index=str(read), write_index="99"),
            Queue(id=2, kind="compute", read_index="4", write_index=more.pop("second_write", "5")),
            Queue(id=3, kind="copy"),
        ),
        **more,
    )


@pytest.mark.parametrize(
    "looks",
    [
        (amd_look(40, "a"), amd_look(40, "a")),
        (amd_look(40, "a"), amd_look(55, "b")),
        (amd_look(40, "a"),),
        (amd_look(40), amd_look(40)),
        (amd_look(40), amd_look(55)),
    ],
    ids=["rests", "advances", "one snapshot", "no waves", "no waves, and advances"],
)
def test_queues_never_change_the_verdict_of_a_look_that_shows_waves(looks):
    result = diagnose(Findings(series=(Series(looks=looks),)))
    bare = diagnose(Findings(series=(Series(looks=tuple(replace(look, queues=()) for look in looks)),)))
    assert (result.verdict, result.summary) == (bare.verdict, bare.summary)
    verdicts = {each.queues[0].id: each.verdict for each in result.queues}
    assert verdicts[2] == "unknown"
    assert not bare.dispatches or verdicts[1] == bare.verdict


@pytest.mark.parametrize(
    ("reads", "verdict"), [((40, 40), "polling"), ((40, 55), "working"), ((99, 99), "unknown")]
)
def test_ring_indexes_speak_where_no_waves_are_listed(reads, verdict):
    looks = tuple(amd_look(read, second_write="4", waves_unseen="only queues are listed") for read in reads)
    assert diagnose(Findings(series=(Series(looks=looks),))).verdict == verdict
