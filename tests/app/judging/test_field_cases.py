"""Hangs and alerts that other monitors got wrong, each through the agent's loop, HTTP and the judges."""

from dataclasses import replace

import pytest

from tests.looks import findings
from tests.scripted import ScriptedNode, job, run
from tests.timelines import hang, incidents, leap, ok, pages, spread, the
from wavewatch.diagnosis.activity import judge_counters, judge_load
from wavewatch.formats.kernel_log.saved import read_log
from wavewatch.model.pulse import Gauges

pytestmark = pytest.mark.synthetic


def log(node, *lines):
    node.report(*read_log("\n".join(f"[{100 + n / 20:.6f}] {line}" for n, line in enumerate(lines)))[0])


def test_the_silent_culprit(plain, receiver):
    node = hang(plain, ["stalled"] * 8, "auto")
    for rank in range(8):
        node.answer(100 + rank, findings("stuck" if rank == 5 else "waiting"))
    leap(plain, [node], 90)
    (incident,) = incidents(plain)
    assert incident["suspect"] == {
        "node": "gpu-0",
        "pid": 105,
        "rank": 5,
        "gpu": "GPU-gpu-0-5",
        "gpu_index": 5,
    }
    ranks = plain.get(f"incidents/{incident['id']}")["ranks"]
    assert [rank["capture"]["verdict"] for rank in ranks].count("waiting") == 7
    assert len(pages(receiver)) == 1


def test_the_rank_that_left_no_dump(plain):
    node = hang(plain, ["stalled", "stalled", "idle", "stalled"], "auto")
    for pid in (100, 101, 103):
        node.answer(pid, findings("waiting"))
    node.answer(102, failure="the capture passed its deadline of 120 s")
    assert "3 ranks wait in AllGather; rank 2 (gpu-0, GPU 2) is not in it" in the(plain)["summary"]
    assert any("capture of rank 2" in line and "deadline" in line for line in the(plain)["evidence"])


def test_a_healthy_endpoint_with_a_dead_engine(plain, receiver):
    """Its GPU has no arithmetic counters, and it has no peer."""
    gauges = Gauges(utilization_percent=100, memory_activity_percent=0, power_watts=90, power_limit_watts=400)
    node = hang(plain, [judge_load(gauges, gauges).activity], profile="service")
    ok(plain.call("POST", "nodes/gpu-0/processes/100/captures"))
    node.answer(100, findings("stuck"))
    (page,) = pages(receiver)
    assert (page["verdict"], page["suspect"]["pid"], "gemm_fwd" in page["summary"]) == ("stuck", 100, True)


@pytest.mark.parametrize("ruled", [False, True])
def test_an_idle_pipeline_stage_pages_only_by_a_rule(plain, receiver, ruled):
    if ruled:
        ok(
            plain.call(
                "POST", "rules", json={"name": "never idle", "match": {"job": "4410"}, "profile": "batch"}
            )
        )
    node = hang(plain, ["idle", "stalled"], profile="service")
    ok(plain.call("POST", "nodes/gpu-0/processes/101/captures"))
    node.answer(101, findings("waiting"))
    leap(plain, [node], 1200)
    node.activity = ["working"] * 2
    run(plain, [node], 10)
    assert (the(plain)["verdict"], the(plain)["resolution"], len(pages(receiver))) == (
        "waiting",
        "went-on",
        ruled,
    )


def test_a_busy_gpu_with_nothing_running(plain, receiver):
    node = hang(plain, ["stalled"], "auto")
    assert (the(plain)["verdict"], "judged by the GPUs' counters" in the(plain)["evidence"][-1]) == (
        "suspected",
        True,
    )
    for _ in range(2):
        node.answer(100, findings("clear"))
        leap(plain, [node], 1830)
    assert {each["verdict"] for each in incidents(plain)} == {"suspected"}
    assert pages(receiver) == []


def test_counters_that_die_as_zeros(plain):
    zeros = dict.fromkeys(("engine_active_percent", "compute_units_active_percent", "dram_percent"), 0)
    gauges = Gauges(utilization_percent=100, memory_activity_percent=35, tensor_percent=0, **zeros)
    judged = judge_counters(gauges, 1)
    assert "inconsistent" in judged.evidence
    node = hang(plain, [judged.activity] * 2)
    leap(plain, [node], 1000)
    assert incidents(plain) == []


def test_a_driver_that_hangs_pages_once_for_itself_and_its_job(plain, receiver):
    node = hang(plain, ["stalled"] * 3 + ["unresponsive"] + ["stalled"] * 4)
    leap(plain, [node], 300)
    (page,) = pages(receiver)
    assert (page["verdict"], page["gpu"]) == ("unresponsive", "GPU-gpu-0-3")
    assert the(plain)["folded_into"] == page["id"]


def test_a_gpu_that_vanishes(plain, receiver):
    (node,) = spread(plain, [8])
    node.activity[3] = "lost"
    log(node, "NVRM: GPU 0000:04:00.0: GPU has fallen off the bus.")
    run(plain, [node], 10)
    (page,) = pages(receiver)
    assert (page["verdict"], page["severity"], page["gpu"]) == ("lost", "critical", "GPU-gpu-0-3")
    assert "Xid 79" in " ".join(page["evidence"])


def test_an_xid_clears_by_itself_and_its_repeat_is_seen(plain, receiver):
    (node,) = spread(plain, [1])
    for _ in range(2):
        log(node, "NVRM: Xid (PCI:0000:01:00): 31, pid=100, name=python, Ch 00000008, MMU Fault")
        plain.work()
        leap(plain, [node], 2400)
    assert [(each["verdict"], each["resolution"]) for each in incidents(plain)] == [
        ("driver-warning", "expired")
    ] * 2
    assert "drain the" not in str(incidents(plain)).lower()
    assert (len(plain.items("events")), pages(receiver)) == (2, [])


def test_the_follow_ups_do_not_hide_the_cause(plain, receiver):
    (node,) = spread(plain, [1])
    cleanup = [f"NVRM: Xid (PCI:0000:01:00): 45, pid=100, name=python, Ch {n:08x}" for n in range(30)]
    log(node, "NVRM: Xid (PCI:0000:01:00): 62, 0000(0000) 00000000 00000000", *cleanup)
    plain.work()
    (page,) = pages(receiver)
    assert "Xid 62" in page["summary"]
    assert receiver.messages[0]["what_to_do"] == "Drain gpu-0, and reset the GPU at 0000:01:00.0."
    assert "followed by 30 of Xid 45" in " ".join(page["evidence"])


def test_a_nonfatal_link_error_is_a_warning(plain, receiver):
    (node,) = spread(plain, [1])
    log(
        node,
        "NVRM: Xid (PCI:0009:01:00): 145, RLW_RXPIPE Nonfatal XC0 i0 Link 04 (0x00000001 0x00000008)",
        "NVRM: Xid (PCI:0019:01:00): 149, NETIR Fatal XC0 i0 Link -1 (0x021425c6 0x00000000)",
    )
    plain.work()
    assert sorted(each["severity"] for each in incidents(plain)) == ["critical", "warning"]
    assert "0019:01:00.0" in pages(receiver)[0]["summary"]


def test_a_hang_with_an_empty_log_and_moving_pcs_is_polling(plain):
    hang(plain, ["stalled"], "auto").answer(100, findings("polling"))
    assert the(plain)["verdict"] == "polling"


def test_a_sleeping_gpu_raises_nothing(plain):
    node = ScriptedNode(plain, "laptop", [replace(job(1)[0], job=None)])
    node.activity = ["asleep"]
    run(plain, [node], 20)
    leap(plain, [node], 3600)
    assert incidents(plain) == []
