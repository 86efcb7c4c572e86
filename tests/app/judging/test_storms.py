"""What faults cost while they last, and when many come at once. Statements and views are counted."""

from contextlib import contextmanager

import pytest
from sqlalchemy import event, select

from tests.scripted import ScriptedNode
from tests.timelines import incidents, ok, pages, run, spread, the, xid
from wavewatch.app.judging import alerts, node_reports, node_sweep, nodes
from wavewatch.app.judging.triggers import JUDGE_NODE
from wavewatch.app.work.lanes import all_tasks
from wavewatch.app.work.queue import claim, release
from wavewatch.app.work.tables import work
from wavewatch.model.gpu_health import GpuHealth

pytestmark = pytest.mark.synthetic
WELL, SICK = GpuHealth(read=("rows",)), GpuHealth(faults=("remap-pending",), read=("rows",))


@pytest.fixture
def checked(monkeypatch):
    """The name of each node on which the detectors have run."""
    names, check = [], node_reports.check_node
    monkeypatch.setattr(node_reports, "check_node", lambda view: names.append(view.name) or check(view))
    return names


@contextmanager
def statements(server):
    """The first word of each."""
    seen, engine = [], server.context.database.engine

    def note(_db, _cursor, sql, *_):
        seen.append(sql.split()[0])

    event.listen(engine, "before_cursor_execute", note)
    yield seen
    event.remove(engine, "before_cursor_execute", note)


def sick_node(server):
    (node,) = spread(server, [2])
    node.health = {0: SICK, 1: WELL}
    run(server, [node], 30)
    return node


def test_a_fault_that_stays_the_same_is_checked_twice_a_minute_and_writes_nothing(plain, checked):
    node, seen = sick_node(plain), set()
    checked.clear()
    for _ in range(12):
        plain.now += 5
        node.pulse()
        with statements(plain) as words:
            node_sweep.judge_troubled(plain.context, "")
            alerts.send_due(plain.context, "")
        seen.update(words)
    assert (checked, seen) == (["gpu-0"] * 2, {"SELECT"})


def test_what_changes_on_a_sick_node_shows_at_the_next_sweep(plain):
    node = sick_node(plain)
    node.health[1] = SICK
    run(plain, [node], 10)
    assert len(incidents(plain, state="open")) == 2
    run(plain, [node], 20)
    node.health[0] = WELL
    run(plain, [node], 10)
    (left,) = incidents(plain, state="open")
    assert left["gpu"] == "GPU-gpu-0-1"


def test_a_silence_that_ends_lets_a_lasting_fault_alert_at_the_next_sweep(plain, receiver):
    silence = {"match": {"node": "gpu-0"}, "duration_s": 65, "comment": "work"}
    ok(plain.call("POST", "silences", json=silence))
    node = sick_node(plain)
    run(plain, [node], 10)
    assert pages(receiver) == []
    run(plain, [node], 10)
    assert len(pages(receiver)) == 1


def test_a_burst_of_events_is_one_task_and_its_group_costs_no_statement_for_each(server, receiver):
    fleet = [ScriptedNode(server, f"gpu-{n}", [None]) for n in range(12)]
    for node in fleet:
        node.report(xid(79, "critical", 0))
    (lease,) = claim(server.context, [all_tasks()[JUDGE_NODE]], 1)
    release(server.context, lease, nodes.judge_waiting(server.context, lease.key))
    with server.context.database.read() as db:
        assert JUDGE_NODE not in db.scalars(select(work.c.task)).all()
    assert len(incidents(server, "gpu")) == 12
    with statements(server) as words:
        alerts.send_due(server.context, "")
    assert words.count("UPDATE") + words.count("INSERT") < 12
    run(server, fleet, 20)
    group = the(server, "fleet")
    assert [each["id"] for each in pages(receiver)] == [group["id"]]
    assert {each["held"] for each in incidents(server, "gpu")} == {
        f"incident {group['id']} has the same cause"
    }


def test_while_many_incidents_are_open_their_changes_share_a_pass(plain, receiver, monkeypatch):
    monkeypatch.setattr(alerts, "_MANY", 1)
    first, second = (ScriptedNode(plain, name, [None]) for name in "ab")
    for node in (first, second):
        node.report(xid(79, "critical", 0))
        plain.work()
    assert len(pages(receiver)) == 1
    plain.now += 0.01
    plain.work()
    assert len(pages(receiver)) == 2
