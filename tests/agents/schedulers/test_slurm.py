"""A real Slurm of two nodes, with a real server, agents and PyTorch jobs. Only the GPUs are made up."""

import os
import shlex
import sys

import pytest

from tests.agents.schedulers.deployment import HERE, NODES, Site
from tests.agents.schedulers.slurm import Slurm
from tests.needs import program, pytorch
from tests.ports import free_port
from tests.timelines import named, pages

pytestmark = pytest.mark.synthetic
HOSTILE = "; scancel -u root"
# It notes each change, and waits before or after it while a file says so.
SCONTROL = """#!/bin/sh
wait_for() {{
    [ -e {folder}/$1 ] || return 0
    echo $$ >{folder}/waits
    while [ -e {folder}/$1 ]; do sleep .1; done
    exit 1
}}
wait_for pause-before
echo "$1 $3" >>{folder}/changes
{real} "$@" || exit
wait_for pause-after
"""


@pytest.fixture
def slurm(tmp_path):
    with Slurm(tmp_path, NODES) as cluster:
        yield cluster.start()


@pytest.fixture
def site(tmp_path, slurm):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/scontrol").write_text(SCONTROL.format(folder=tmp_path, real=program("scontrol")))
    (tmp_path / "bin/scontrol").chmod(0o755)
    variables = slurm.variables | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    variables |= {"WAVEWATCH_SCHEDULER": "slurm", "WAVEWATCH_ACTIONS": "drain,restart"}
    with Site(tmp_path) as running:
        running.start()
        for node in NODES:
            running.add_agent(node, variables)
        yield running


def changes(site):
    return [line.strip() for line in (site.folder / "changes").read_text().splitlines()]


def crash_at(site, pause):
    """Kills the server and both agents while scontrol waits, and starts them again."""
    site.until((site.folder / "waits").exists)
    for process in (site.server, *site.agents.values()):
        process.kill()
    pause.unlink()
    (site.folder / "waits").unlink()
    site.server.start()
    site.wait_for_server()
    for agent in site.agents.values():
        agent.start()


@pytest.mark.parametrize("launcher", ["srun", "mpirun"])
def test_a_job_that_hangs_on_a_mismatch_is_requeued_once(site, slurm, launcher):
    pytorch()
    start = "srun"
    if launcher == "mpirun":
        start = f"{program('mpirun')} --allow-run-as-root --bind-to none --mca oob_tcp_if_include lo"
    script = f"""
export WAVEWATCH_ON_HANG=restart
{start} {sys.executable} -P {shlex.quote(str(HERE / "rank.py"))} {site.folder} {free_port()}
"""
    job_id = slurm.submit(script, "--nodes=2", "--ntasks=3", "--requeue", f"--job-name={HOSTILE}")
    bystander = slurm.submit("sleep 300", "--ntasks=1")
    site.until(lambda: site.makes_steps(0, 3))

    def ranks():
        jobs = [site.get(f"jobs/{each['id']}") for each in site.items("jobs", state="running")]
        found = [sorted((r["process"]["rank"], r["node"], r["state"]) for r in job["ranks"]) for job in jobs]
        return [(job["name"], its) for job, its in zip(jobs, found, strict=True)]

    whole = [(job_id, [(0, "gpu-1", "working"), (1, "gpu-1", "working"), (2, "gpu-2", "working")])]
    site.until(lambda: ranks() == whole)

    pause = site.folder / "pause-after"
    if launcher == "srun":
        pause.touch()
    site.plant_mismatch(0, 2)
    if launcher == "srun":
        crash_at(site, pause)
    site.until(lambda: site.actions() == [("restart", "done")])
    (incident,) = site.until(lambda: site.items("incidents", state="resolved"))
    assert named(incident) == ("collective-mismatch", [2]) and incident["paged_at"]
    assert site.get(f"incidents/{incident['id']}")["stacks"], "its evidence is stored"
    asked, done = site.told(incident["id"])
    assert asked == f"Job {job_id} is to be restarted. It cannot go on by itself."
    assert done.startswith(f"Job {job_id} is restarted.")
    audited = [each["action"] for each in site.items("audit", action="action.")]
    assert audited == ["action.done", "action.requested", "action.settings-changed"]

    site.until(lambda: site.makes_steps(1, 3))
    site.until(lambda: ranks() == whole)
    assert (slurm.job(job_id), slurm.job(bystander)) == (("RUNNING", 1), ("RUNNING", 0))
    assert changes(site) == ["requeue"]
    assert [slurm.node(each)[1] for each in NODES] == ["none", "none"]
    assert {each["id"] for each in pages(site.receiver)} == {incident["id"]}
    assert len(site.items("incidents")) == 1


def test_a_failed_gpu_drains_its_node_until_it_is_healthy_and_an_admins_drain_stays(site, slurm):
    slurm.run("scontrol", "update", "NodeName=gpu-2", "State=DRAIN", "Reason=new disks")
    site.lose_gpu("gpu-2")
    site.until(lambda: site.actions(node="gpu-2") == [("drain", "skipped")])
    site.reboot("gpu-2")

    (pause := site.folder / "pause-before").touch()
    site.lose_gpu("gpu-1")
    crash_at(site, pause)
    site.until(lambda: site.actions(node="gpu-1") == [("drain", "done")])
    (incident,) = site.items("incidents", node="gpu-1", kind="gpu")
    reason = f"wavewatch: incident {incident['id']} (reboot-node): GPU 0 of gpu-1 is lost."
    assert slurm.node("gpu-1") == ("drained", reason)

    site.reboot("gpu-1")
    site.until(lambda: site.actions(node="gpu-1")[1:] == [("resume", "done")])
    assert (slurm.node("gpu-1")[1], slurm.node("gpu-2")) == ("none", ("drained", "new disks"))
    assert changes(site) == ["update State=DRAIN", "update State=RESUME"]
    assert site.told(incident["id"]) == [
        "Node gpu-1 is to be drained. Its fault needs a reboot.",
        "Node gpu-1 is drained. Slurm starts no new job on it.",
        "Node gpu-1 is to be resumed. It is healthy again.",
        "Node gpu-1 is resumed. Slurm starts jobs on it again.",
    ]
