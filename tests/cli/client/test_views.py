"""status, incidents, incident, job and node."""

import shlex
import sys

import pytest

from tests.app.delivery.paging import QUICK, NativeNode, hang
from tests.scripted import ScriptedNode, job, run
from tests.serving import Server
from tests.simulation import simulate
from wavewatch.app.incidents import timeline
from wavewatch.cli.client import api

pytestmark = pytest.mark.synthetic
ODD = "a\x1b[2J\x9b1m\n[bold red]b[/] :smile: \u202e[/x]"
ESCAPED = r"a\x1b[2J\x9b1m\n[bold red]b[/] :smile: \u202e[/x]"


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Ann's job has hung, Bob's has lost a GPU, one with an odd name has hung, and one works."""
    with Server(tmp_path_factory.mktemp("mixed"), timings=QUICK) as server:
        nodes = [
            NativeNode(server, "gpu-01", job(3, "4410", user="ann")),
            ScriptedNode(server, "gpu-02", job(2, "4411", user="bob")),
            ScriptedNode(server, "gpu-03", job(3, ODD, user="eve\x1b[1m")),
            NativeNode(server, "gpu-04", job(2, "well", user="ann")),
        ]
        run(server, nodes, 20)
        nodes[0].activity = nodes[2].activity = ["stalled", "stalled", "idle"]
        nodes[1].activity = ["stalled", "lost"]
        run(server, nodes, 60)
        yield server


@pytest.fixture
def terminal(monkeypatch, client):
    def run(*words):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.setenv("TERM", "dumb")
        return client(*words)

    return run


def suggestion(result):
    return shlex.split(result.out.rpartition("what to do: wavewatch ")[2])


def test_status_leads_to_the_cause_in_one_more_command(plain, use, terminal):
    simulation = simulate(use(plain, "viewer"), "blocked-loader", ranks=8)
    simulation.run(60)
    status, suspect = terminal("status"), simulation.incident()["suspect"]
    assert "8 GPUs (simulated data)" in status.out
    assert "* simulated data" in status.lines
    shown = terminal(*suggestion(status))
    assert "(simulated data)" in shown.out.partition("Cause")[0]
    cause, who, line, step = shown.out[shown.out.index("Cause") :].splitlines()[:4]
    assert cause.split(maxsplit=1) == ["Cause", "A rank waits for its data loader"]
    assert f"rank {simulation.truth.rank} on {suspect['node']}, GPU {suspect['gpu_index']}" in who
    assert line.split() == ["Line", "train.py:93", "in", "train_step"]
    assert step.startswith("What to do  Ask the job's owner to check the data")
    assert f"rank {simulation.truth.rank} (suspect)" in shown.out
    assert max(map(len, (status.out + shown.out).splitlines())) <= 80


def test_the_suggestion_repeats_the_flags_but_not_the_token(mixed, client):
    result = client("status", "--server", mixed.url, "--token", mixed.admin)
    assert suggestion(result)[-4:] == ["--server", mixed.url, "--token", "TOKEN"]
    assert mixed.admin not in result.out


@pytest.mark.parametrize("name", [ODD, "-f", "two words; $(id)"])
def test_the_suggestion_works_for_any_name(plain, use, client, name):
    hang(use(plain), name)
    assert client(*suggestion(client("status")), "--json").json["name"] == name


def test_an_empty_server_says_so(plain, use, client):
    use(plain)
    assert "No node reports yet" in client("status").out
    assert client("incidents", "--json").json == {"items": [], "next": None}
    assert client("incidents").out.startswith("No open incident matches")


def test_a_table_has_one_line_for_each_incident(mixed, use, client, terminal):
    incidents = use(mixed).items("incidents", state="open")
    piped = client("incidents").lines
    origins = [each["origin"].replace("native", "-") for each in incidents]
    assert [line.split()[-1] for line in piped] == ["ORIGIN", *origins]
    narrow = terminal("incidents", "--user", "bob").out.splitlines()
    assert [line.split()[0][-1] for line in narrow] == ["D", "*", "*", "*"]
    assert all("A GPU has failed" in line and len(line) <= 80 for line in narrow[1:3])
    assert "*" not in terminal("incidents", "--user", "ann").out


def test_the_json_is_the_whole_list_unless_it_says_otherwise(mixed, use, client, monkeypatch):
    monkeypatch.setattr(api, "_LARGEST_PAGE", 1)
    whole = use(mixed).get("incidents", state="open")
    assert len(whole["items"]) == 4
    assert client("incidents", "--json").json == whole
    assert client("status", "--json").json["incidents"] == whole["items"]
    assert client("incidents", "--json", "--limit", 3).json == mixed.get("incidents", state="open", limit=3)
    assert "more, beyond --limit" in client("incidents", "--limit", 3).out
    assert len(client("node", "gpu-01", "--json").json["gpus"]) == 3


@pytest.mark.parametrize(
    ("flags", "nodes"),
    [
        ("--user ann", "1"),
        ("--user nobody", ""),
        ("--job 4411", "22"),
        ("--node gpu-03", "3"),
        ("--cause gpu-hardware --severity critical", "2"),
        ("--domain unknown", "13"),
        ("--action reset-gpu,reboot-node --action investigate", "1223"),
        ("--origin native", "1"),
        ("--state resolved", ""),
        ("--state all --since 2020-01-01", "1223"),
        ("--until 2020-01-01T12:00Z", ""),
        ("--until 1800000070", "1223"),
    ],
)
def test_filters(mixed, use, client, monkeypatch, flags, nodes):
    use(mixed)
    monkeypatch.setenv("WAVEWATCH_NODE", "gpu-04")  # the agent's and the job's settings filter nothing
    monkeypatch.setenv("WAVEWATCH_JOB", "well")
    found = client("incidents", "--json", *flags.split()).json["items"]
    assert "".join(sorted(each["node"][-1] for each in found)) == nodes


@pytest.mark.parametrize(
    "flags", [("--cause", "gremlins"), ("--user", ""), ("--since", "soon"), ("--action", ",")]
)
def test_a_bad_filter_lists_nothing(mixed, use, client, flags):
    use(mixed)
    result = client("incidents", *flags)
    assert (result.status, result.out) == (2, "")
    assert flags[0][2:] in result.err.splitlines()[-1]


def test_users_text_stays_text(mixed, use, client):
    (incident,) = use(mixed).items("incidents", node="gpu-03")
    for words in (["status"], ["job", ODD], ["node", "gpu-03"], ["incident", incident["id"]], ["wait", ODD]):
        result, as_json = client(*words), client(*words, "--json")
        assert ESCAPED in result.out
        assert (result.out + as_json.out).replace("\n", "").isprintable()
    assert client("job", ODD, "--json").json["name"] == ODD
    assert client("job", ODD + "2").err.startswith(f"wavewatch: there is no job {ESCAPED}2.")


def test_a_job_shows_the_incident_of_its_cause_with_its_timeline(mixed, use, client):
    (lost,) = use(mixed).items("incidents", kind="gpu")
    result = client("job", "4411")
    assert result.lines[2:4] == [
        "Cause A GPU has failed",
        "Suspect rank 1 on gpu-02, GPU 1, pid 101",
    ]
    assert f"Caused by incident {lost['id']}: {lost['summary']}" in result.lines
    assert "alerted: " in result.out.partition(f"Timeline of incident {lost['id']}")[2]


def test_captures_do_not_bury_the_rest_of_a_timeline(plain, use, client):
    hang(use(plain))
    with timeline.writing(plain.context) as db:
        for kind in ["capture"] * 30 + ["action"] + ["capture"] * 30:
            timeline.log(db, 1, plain.now, kind, "Something happened.")
    brief, whole = client("job", "4410").out, client("incident", "1*").out
    assert "action: Something" in brief and "and 60 lines about captures: wavewatch incident 1" in brief
    assert (brief.count("capture: "), whole.count("capture: ")) == (0, 60)


def test_a_job_that_works_has_no_cause(mixed, use, client):
    use(mixed)
    result = client("job", "well")
    assert {"Incident none is open", "2 working: ranks 0-1 on gpu-04"} <= set(result.lines)
    assert "Cause" not in result.out and "simulated" not in result.out


def test_a_job_that_ended_while_hung_keeps_its_cause(plain, use, client):
    node = hang(use(plain))
    node.processes, node.activity = [None] * 3, ["idle"] * 3
    run(plain, [node], 30)
    lines = client("job", "4410").lines
    assert {"Ending It ended while it was hung.", "Suspect rank 2 on gpu-07, GPU 2, pid 102"} <= set(lines)


def test_a_node_shows_its_fault_and_its_gpus(mixed, use, client):
    use(mixed).call("PUT", "nodes/gpu-02/maintenance", json={"comment": "a new [b]riser"})
    result = client("node", "gpu-02")
    mixed.call("DELETE", "nodes/gpu-02/maintenance")
    assert result.lines[:2] == ["Node gpu-02 (simulated data)", "Health critical"]
    assert "by admin: a new [b]riser" in result.out
    assert "What to do Drain gpu-02, save its kernel log, and reboot it." in result.lines
    assert "0 0000:01:00.0 - stalled ok 100% - - - 4411" in result.lines  # what is unknown is not 0


@pytest.mark.parametrize("name", ["gpu-99", "gpu-01/maintenance", "..", "gpu-01?x=1", "gpu-01#"])
def test_an_unknown_node(mixed, use, client, name):
    use(mixed)
    assert client("node", name) == (2, "", f"wavewatch: there is no node {name}\n")


def test_jobs_of_one_name(plain, use, client):
    use(plain)
    ann, bob = (ScriptedNode(plain, who, job(1, "run", job="name:run", user=who)) for who in ("ann", "bob"))
    run(plain, [ann, bob], 20)
    ids = {each["user"]: each["id"] for each in plain.items("jobs")}
    refused = client("job", "run")
    assert (refused.status, refused.out) == (2, "")
    assert all(f"--id {number} (run of {user}," in refused.err for user, number in ids.items())
    assert client("job", "run", "--user", "bob", "--json").json["id"] == ids["bob"]
    assert client("job", "--id", ids["ann"], "--json").json["user"] == "ann"
    bob.processes = [None]
    run(plain, [ann, bob], 30)
    chosen = client("job", "run", "--json")
    assert chosen.json["user"] == "ann" and "the one that runs" in chosen.err
    ann.processes = [None]
    run(plain, [ann, bob], 30)
    assert client("job", "run").status == 2


def test_a_slurm_number_finds_the_step_that_runs(plain, use, client):
    use(plain)
    nodes = [
        ScriptedNode(plain, f"gpu-{n}", job(1, name)) for n, name in enumerate(["7", "7.2", "17.1", "7.x"])
    ]
    run(plain, nodes, 20)
    nodes[0].processes = [None]
    run(plain, nodes, 30)
    assert client("job", "7", "--json").json["name"] == "7.2"


def test_actions_on_simulated_nodes_are_a_dry_run_that_drains_only_failed_hardware(plain, use, client):
    use(plain, "viewer")
    assert client("actions").lines[-1] == "There has been no action."
    plain.call("PATCH", "actions/settings", json={"drain": "on", "restart": "on"}).raise_for_status()
    simulation = simulate(plain, "lost-gpu", ranks=16)
    simulation.run(330)
    lost, shown = simulation.incident("gpu"), client("actions")
    assert shown.lines[0] == "Drain on; 0 of 0 nodes allow it"
    assert f"drain node {lost['node']} [dry run] (simulated data) for incident {lost['id']}:" in shown.out
    assert [each["node"] for each in client("actions", "--json").json["actions"]] == [lost["node"]]
