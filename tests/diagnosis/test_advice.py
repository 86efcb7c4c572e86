"""One short instruction, and then what to do if it fails: for every cause, check and reader."""

import re
from itertools import product
from typing import get_args

import pytest

from tests.needs import ROOT
from wavewatch.diagnosis.advice import next_steps
from wavewatch.diagnosis.gpu_faults import Fault
from wavewatch.diagnosis.wording import capitalised
from wavewatch.model.causes import DOMAINS, Action, CauseSuspect, SourceLine, cause_of
from wavewatch.model.jobs import JobVerdict

pytestmark = pytest.mark.synthetic
WHO = CauseSuspect(rank=2, pid=102, node="gpu-07", pci_address="0000:03:00.0")
PLACE = SourceLine(function="train_step", file="/home/ann/src/train.py", line=93)
_DETECTORS = " ".join(each.read_text() for each in (ROOT / "wavewatch/diagnosis/detectors").glob("*.py"))
VERDICTS = {
    *get_args(JobVerdict),
    "slow",
    "actions-stopped",
    *re.findall(r'"([a-z]+(?:-[a-z]+)*)"', _DETECTORS),
}
ONLY_FOR_OPERATORS = re.compile(
    r"\b(drain|reboot|reset|reseat|boot|capture|inspect|kernel log|agent|cables?)\b", re.I
)


def all_advice(for_owner):
    found = set()
    for kind, action, known in product(DOMAINS, get_args(Action), (True, False)):
        cause = cause_of(kind, action, *[WHO] * known, place=PLACE if known else None)
        for subject, verdict in product(("job", "gpu", "pool", *["fleet"] * (not for_owner)), VERDICTS):
            found.add(tuple(next_steps(cause, subject, verdict, for_owner)))
    return found


@pytest.mark.parametrize("for_owner", [False, True])
def test_one_short_instruction_comes_first_and_the_rest_are_conditional(for_owner):
    for first, *rest in all_advice(for_owner):
        assert len(first) <= 110 and ". " not in first and not first.startswith("If "), first
        assert first[0].isupper() and "None" not in " ".join((first, *rest))
        assert 1 <= len(set(rest)) == len(rest) <= 4 and all(each.startswith("If ") for each in rest), rest


def test_an_owner_is_never_first_told_to_do_an_operators_work():
    for first, *_ in all_advice(for_owner=True):
        assert "job's owner" not in first
        assert first.startswith("Ask an operator") or not ONLY_FOR_OPERATORS.search(first), first


def test_each_fault_of_a_gpu_to_investigate_has_steps_of_its_own():
    from wavewatch.diagnosis.detectors import gpu_fabric, gpu_heat, gpu_recovery, gpu_retired_pages

    faults: dict[str, Fault] = {}
    for module in (gpu_fabric, gpu_heat, gpu_recovery, gpu_retired_pages):
        faults |= module._FAULTS
    checks = {name: each.cause for name, each in faults.items() if each.action == "investigate"}
    checks |= dict.fromkeys(("links-down", "link-errors", "pcie-narrow", "pcie-replays"), "gpu-hardware")
    checks |= {
        f"port-{each}": "network" for each in ("down", "was-up", "flapping", "errors", "slow", "retransmits")
    }
    checks |= {
        "acs-on": "pcie-settings",
        "iommu-on": "pcie-settings",
        "past-limit": "unknown",
        "suspected": "unknown",
    }
    for verdict, kind in checks.items():
        cause = cause_of(kind, "investigate", WHO)
        assert next_steps(cause, "gpu", verdict) != next_steps(cause, "gpu", "a-new-check"), verdict


@pytest.mark.parametrize(
    ("kind", "action", "subject", "verdict", "first"),
    [
        ("gpu-hardware", "reboot-node", "gpu", "lost", "Drain gpu-07, save its kernel log, and reboot it."),
        ("gpu-throttled", "repair-node", "gpu", "overheating", "Drain gpu-07, and check its fans"),
        ("gpu-throttled", "repair-node", "gpu", "power-brake", "Drain gpu-07, and check its power supplies"),
        ("gpu-hardware", "restart-job", "gpu", "drain-peers", "Stop the jobs that use the peers"),
        ("driver", "investigate", "gpu", "fabric-failed", "Check that Fabric Manager runs on gpu-07"),
        ("storage", "investigate", "node", "mount-unresponsive", "Check the file server that gpu-07"),
        ("node-down", "investigate", "job", "suspected", "Check that gpu-07 has power"),
        ("unknown", "none", "job", "suspected", "Do nothing: a service"),
        (
            "kernel-hang",
            "fix-job",
            "job",
            "stuck",
            "Ask the job's owner to fix the kernel that hangs at train.py:93.",
        ),
    ],
)
def test_the_first_step(kind, action, subject, verdict, first):
    assert next_steps(cause_of(kind, action, WHO, place=PLACE), subject, verdict)[0].startswith(first)


def test_users_text_stays_text():
    cause = cause_of("kernel-hang", "fix-job", place=SourceLine(file="{0}{node}.cu", line=3))
    assert (
        next_steps(cause, "job", "stuck", for_owner=True)[0] == "Fix the kernel that hangs at {0}{node}.cu:3."
    )


@pytest.mark.parametrize(
    "name", ["ncclDevKernel_AllReduce", "gemm_fwd", "at::native::fill", "mlx5_3", "gpu-07", "k<T>"]
)
def test_a_name_keeps_its_case_at_the_start_of_a_sentence(name):
    assert capitalised(f"{name} waits") == f"{name} waits"
    assert capitalised(f"the kernel {name} waits") == f"The kernel {name} waits"
