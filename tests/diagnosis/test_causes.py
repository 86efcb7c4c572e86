"""Causes from a driver's events and from captures."""

import pytest

from tests.looks import findings
from wavewatch.diagnosis.driver_events import cause_of_event
from wavewatch.diagnosis.findings import diagnose
from wavewatch.formats.kernel_log.saved import read_log
from wavewatch.model.causes import CauseSuspect

pytestmark = pytest.mark.synthetic
OUT_OF_SERVICE = ("reset-gpu", "reboot-node", "repair-node")


def xid(code):
    (event,), _ = read_log(f"[1.0] NVRM: Xid (PCI:0000:01:00): {code}, pid=7, name=python, Ch 00000008")
    return event, cause_of_event(event, CauseSuspect(node="gpu-07", pid=event.pid))


@pytest.mark.parametrize(
    ("code", "kind", "action"),
    [
        (13, "kernel-fault", "fix-job"),
        (31, "kernel-fault", "fix-job"),
        (48, "gpu-hardware", "reset-gpu"),
        (64, "gpu-hardware", "repair-node"),
        (74, "gpu-hardware", "reset-gpu"),
        (79, "gpu-hardware", "reboot-node"),
        (92, "gpu-hardware", "investigate"),
    ],
)
def test_an_xid_gives_its_cause(code, kind, action):
    _, cause = xid(code)
    assert (cause.kind, cause.action) == (kind, action)


def test_only_a_critical_xid_takes_a_node_out_of_service_and_it_blames_no_process():
    for event, cause in map(xid, range(1, 173)):
        assert (cause.action in OUT_OF_SERVICE) == (event.severity == "critical"), event
        assert event.severity != "critical" or [each.pid for each in cause.suspects] == [None]


@pytest.mark.parametrize(
    ("verdict", "kind"), [("stuck", "kernel-hang"), ("faulted", "kernel-fault"), ("waiting", "unknown")]
)
def test_a_capture_gives_its_cause(verdict, kind):
    cause = diagnose(findings(verdict)).cause
    assert (cause.kind, cause.line) == (kind, None if kind == "unknown" else 7)


def test_a_working_capture_has_no_cause():
    assert diagnose(findings("working")).cause is None
