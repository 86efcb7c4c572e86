"""Users hold copies of the scripts in the manual of release 0.1.0. scripts/ has them, word for word."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.app.delivery.conftest import only_loopback, plain
from tests.app.delivery.paging import HOSTILE, NativeNode, hang
from tests.needs import program
from tests.scripted import ScriptedNode, job, run
from tests.serving import eventually

__all__ = ["only_loopback", "plain"]  # fixtures

pytestmark = pytest.mark.synthetic
SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture
def start(plain, tmp_path):
    program("curl"), program("jq")
    started = []

    def start(name, argument, **more):
        # These stand-ins for sleep and the schedulers only write their arguments down.
        for command in ("scontrol", "kubectl", "sleep"):
            note = "import json, sys; print(json.dumps(sys.argv[1:]), file=open(sys.argv[0] + '.calls', 'a'))"
            (tmp_path / command).write_text(f"#!{sys.executable} -S\n{note}\n")
            (tmp_path / command).chmod(0o755)
        variables = {"SERVER": plain.url, "TOKEN": plain.token("viewer"), "PATH": path(tmp_path)} | more
        command = ["sh", SCRIPTS / name, argument]
        started.append(
            subprocess.Popen(command, env=variables, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def path(folder):
    return f"{folder}:{os.environ['PATH']}"


def calls(folder, command):
    notes = folder / f"{command}.calls"
    return [json.loads(line) for line in notes.read_text().splitlines()] if notes.exists() else []


def test_waiting_ends_with_the_verdict_of_a_job_that_starts_later(plain, start, tmp_path):
    script = start("wait-for-verdict.sh", "a b&c")
    eventually(lambda: calls(tmp_path, "sleep"))
    hang(plain, "a b&c")
    assert script.wait(60) == 1
    assert script.stdout.read().startswith("suspected: Job a b&c has been stalled for")


def test_waiting_ends_when_the_jobs_gpu_is_lost(plain, start):
    node = ScriptedNode(plain, "gpu-07", job(2))
    run(plain, [node], 20)
    node.activity = ["stalled", "lost"]
    run(plain, [node], 60)
    assert start("wait-for-verdict.sh", "4410").wait(20) == 1


def test_waiting_ends_well_when_the_job_does(plain, start, tmp_path):
    node = ScriptedNode(plain, "gpu-07", job(2))
    run(plain, [node], 20)
    script = start("wait-for-verdict.sh", "4410")
    eventually(lambda: calls(tmp_path, "sleep"))
    node.processes = [None, None]
    run(plain, [node], 120)
    assert (script.wait(60), script.stdout.read()) == (0, "")


@pytest.mark.parametrize("name", ["wait-for-verdict.sh", "drain-commands.sh"])
def test_a_wrong_token_is_no_verdict(start, name):
    assert start(name, "slurm", TOKEN="wrong").wait(60) == 2


def test_drain_commands_are_only_printed_and_keep_users_text_as_text(plain, start, tmp_path):
    nodes = []
    for name, node, kind in [
        (HOSTILE, "gpu-07", NativeNode),
        ("b", "-f", NativeNode),
        ("c", "fake", ScriptedNode),
    ]:
        nodes.append(kind(plain, node, job(3, name)))
    run(plain, nodes, 20)
    for node in nodes:
        node.activity = ["stalled", "stalled", "idle"]
    run(plain, nodes, 40)
    assert len(plain.items("incidents", state="open")) == 3

    printed = "".join(
        start("drain-commands.sh", each, LIMIT="1").stdout.read() for each in ("slurm", "kubernetes")
    )
    assert len(printed.splitlines()) == 4
    assert calls(tmp_path, "scontrol") == calls(tmp_path, "kubectl") == []

    subprocess.run(["sh", "-c", printed], env={"PATH": path(tmp_path)}, cwd=tmp_path, check=True)
    assert sorted(calls(tmp_path, "kubectl")) == [
        ["drain", "--ignore-daemonsets", "--", n] for n in ("-f", "gpu-07")
    ]
    _, (update, node, state, reason) = sorted(calls(tmp_path, "scontrol"))
    assert (update, node, state) == ("update", "NodeName=gpu-07", "State=DRAIN")
    assert HOSTILE.partition("\r")[0] in reason
    assert not (tmp_path / "gotcha").exists()
