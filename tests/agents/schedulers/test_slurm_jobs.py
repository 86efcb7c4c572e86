"""What the agent does to a real Slurm's jobs, and what it refuses, whatever the server asks."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from tests.agents.schedulers.slurm import Slurm
from tests.serving import eventually
from wavewatch.agents.linux.processes import ProcessTable
from wavewatch.agents.schedulers import slurm as module
from wavewatch.agents.schedulers.runner import ActionRunner
from wavewatch.model.actions import CHECK_DRAIN, ActionConsent, ActionRequest, ProcessId
from wavewatch.model.messages import Reply
from wavewatch.model.pulse import Pulse

REASON = "wavewatch: incident 7 (reset-gpu): GPU 0 has faulted."


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Slurm(tmp_path_factory.mktemp("slurm"), ["gpu-1"], absent=1) as running:
        yield running.start()


@pytest.fixture
def slurm(cluster, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", cluster.variables["SLURM_CONF"])
    yield cluster
    cluster.run("scancel", "--partition=main")
    if cluster.node("gpu-1")[1] != "none":
        cluster.run("scontrol", "update", "NodeName=gpu-1", "State=UNDRAIN")
    eventually(lambda: cluster.node("gpu-1")[0] == "idle", every_s=0.2)


def ask(kind, *processes, allowed=("drain", "restart"), node="gpu-1", origin="native", confirm=True, **more):
    ranks = tuple(ProcessId(pid=each.pid, start_ticks=each.start_ticks) for each in processes)
    request = ActionRequest(
        **{"id": "a", "kind": kind, "incident": 7, "reason": REASON, "ranks": ranks} | more
    )
    runner, said = ActionRunner(ActionConsent(scheduler="slurm", allowed=allowed), module.connect(node)), []

    def report(_request, outcome, detail):
        said.append((outcome, detail))
        return Reply(actions=(request,) * confirm)

    runner.accept([request], Pulse(interval_s=10, processes=processes), origin, report)
    runner.finish()
    return said[-1]


def start(slurm, *options, prefix="", tasks=1):
    """The job's id, and a process of each of its tasks."""
    folder = slurm.folder / os.urandom(4).hex()
    folder.mkdir()
    job_id = slurm.submit(f"touch {folder}/$$\nexec {prefix} sleep 120", "--nodelist=gpu-1", *options)

    def sleeping():
        pids = [int(each.name) for each in folder.iterdir()]
        described = ProcessTable(Path("/")).describe(pids, 0).values()
        # Within an exec, a process has its new name before it has its environment.
        found = [each for each in described if each.program == "sleep" and each.slurm_job]
        return len(found) == tasks and found

    return job_id, *eventually(sleeping)


def test_only_the_hung_task_of_an_array_is_requeued_and_only_once(slurm):
    job_id, *tasks = start(slurm, "--array=0-1", "--requeue", tasks=2)
    (last,) = [each for each in tasks if each.slurm_job == job_id]  # it has the id of the whole array
    assert ask("restart", last) == ("done", f"Slurm has requeued job {job_id}_1.")
    assert ask("restart", last, again=True) == ("done", "That run of the job has ended since an earlier try.")
    assert (slurm.job(f"{job_id}_0"), slurm.job(f"{job_id}_1")[1]) == (("RUNNING", 0), 1)


def test_a_job_is_ended_only_as_it_and_the_node_allow(slurm, monkeypatch):
    monkeypatch.setenv("SCANCEL_USER", "nobody")  # it must not reach scancel
    job_id, process = start(slurm, "--no-requeue")
    refusing = replace(process, environment={"WAVEWATCH_ON_HANG": "Never"})
    of_an_earlier_run = replace(process, environment={"SLURM_RESTART_COUNT": "5"})
    assert ask("restart", process) == (
        "skipped",
        "Slurm may not requeue this job: submit it with sbatch --requeue",
    )
    assert ask("cancel", process, allowed=("drain",)) == (
        "failed",
        "the agent does not run with --actions restart",
    )
    assert ask("reboot", process)[0] == "failed"
    assert ask("cancel", process, origin="replayed") == ("skipped", "the node's GPUs are replayed")
    assert ask("cancel", process, confirm=False) == ("started", "")
    assert "does not agree" in ask("cancel", refusing)[1]
    assert "does not agree" in ask("cancel", replace(process, environment_unknown=True))[1]
    assert (
        "does not agree" in ask("cancel", replace(process, environment={"WAVEWATCH_ON_HANG": "restart"}))[1]
    )
    assert ask("cancel", of_an_earlier_run)[0] == "skipped"
    assert ask("cancel", replace(process, start_ticks=1))[0] == "skipped"
    assert ask("cancel", process, node="absent-0")[0] == "skipped"
    assert slurm.job(job_id) == ("RUNNING", 0)
    assert ask("cancel", process) == ("done", f"Slurm has cancelled job {job_id}.")
    eventually(lambda: slurm.job(job_id)[0] == "CANCELLED", every_s=0.2)


def test_a_user_who_claims_anothers_job_ends_nothing(slurm):
    victim, _ = start(slurm)
    _, forger = start(slurm, prefix=f"env SLURM_JOB_ID={victim} setpriv --reuid=65534")
    assert forger.slurm_job == victim
    assert ask("cancel", forger) == (
        "skipped",
        f"process {forger.pid} claims to be of Slurm's job {victim}, another user's",
    )
    assert slurm.job(victim) == ("RUNNING", 0)


def test_a_reason_stays_text_and_an_admins_reason_stays(slurm):
    job_id, _ = start(slurm)
    hostile = {"reason": f'{REASON} "; scancel -u root" $(id) State=DOWN é\n|\x1b"'}
    assert ask("drain", node="gpu-1.example.org", **hostile)[0] == "done"
    assert slurm.node("gpu-1") == ("draining", f"{REASON} '; scancel -u root' $(id) State=DOWN ??|?")
    assert slurm.job(job_id) == ("RUNNING", 0)
    assert ask(CHECK_DRAIN, **hostile) == ("done", "")

    slurm.run("scontrol", "update", "NodeName=gpu-1", "State=DRAIN", "Reason=wait for the vendor")
    for kind in (CHECK_DRAIN, "resume", "drain"):
        outcome, detail = ask(kind, **hostile)
        assert outcome == "skipped" and "wait for the vendor" in detail
    assert ask("resume", reason="wait for the vendor") == ("skipped", "the reason is not one of wavewatch's")
    assert slurm.node("gpu-1") == ("draining", "wait for the vendor")


def test_an_unknown_node_is_a_clear_failure(slurm):
    assert ask("drain", node="gpu-9") == (
        "failed",
        "Slurm has no node gpu-9: give its NodeName as --scheduler-node",
    )
