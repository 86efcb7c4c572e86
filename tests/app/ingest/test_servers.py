"""Several servers on one database know the same present."""

import threading

import pytest
from sqlalchemy import insert, text

from tests.past import PastNode, arrival, card, count
from tests.scripted import job
from tests.serving import START, Server, eventually
from wavewatch.app.access.service import identify
from wavewatch.app.ingest import pulses as intake
from wavewatch.app.ingest.enrolment import enrol
from wavewatch.app.ingest.pulses import Intake
from wavewatch.app.nodes.batches import pack_batch
from wavewatch.app.nodes.pulse_cache import PulseCache
from wavewatch.app.nodes.tables import pulse_batches
from wavewatch.app.nodes.tasks import trim_batches

pytestmark = pytest.mark.synthetic
on_postgresql = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


@pytest.fixture
def second(server, tmp_path, database_url):
    with Server(tmp_path, database_url=database_url) as running:
        yield running


def store(server, node, at, activity="working", **options):
    Intake(server.context).store([arrival(node.id, at, card(activity=activity), **options)])


def states(server):
    return server.get("gpu-states")["states"]


@on_postgresql
def test_an_old_pulse_at_one_server_does_not_undo_a_new_one_at_another(server, second):
    node = PastNode(server)
    store(server, node, START, processes=job(1))
    store(second, node, START - 10, "idle", received_at=START)
    assert (states(server), states(second)) == (["working"], ["working"])
    assert [each["ended_at"] for each in second.items("jobs")] == [None]


@on_postgresql
def test_a_change_that_one_server_took_is_undone_by_the_other(server, second):
    node, intakes = PastNode(server), (Intake(server.context), Intake(second.context))
    for step, processes in enumerate([(), job(1), ()]):
        intakes[step % 2].store([arrival(node.id, START + step, card(), processes=processes)])
    assert [each["ended_at"] for each in server.items("jobs")] == [START + 2]


@on_postgresql
def test_a_server_whose_clock_is_behind_still_gives_the_newer_pulse(server, second):
    node = PastNode(server)
    store(server, node, START)
    newer = arrival(node.id, START + 10, card(activity="idle"))._replace(received_at=START - 5)
    Intake(second.context).store([newer])
    assert (states(server), states(second)) == (["idle"], ["idle"])


@on_postgresql
def test_a_batch_that_commits_after_a_later_one_is_found(server, second):
    slow, quick = PastNode(server, "slow"), PastNode(server, "quick")
    store(server, quick, START - 10)
    pulse = Intake(server.context).accept(arrival(slow.id, START, card(activity="idle"))).pulse
    with server.context.database.write() as db:
        db.execute(insert(pulse_batches).values(at=START, pulses=pack_batch([(slow.id, 0, pulse)])))
        store(server, quick, START)
        assert states(second) == ["working"]
    assert (states(server), states(second)) == (["idle", "working"], ["idle", "working"])


@on_postgresql
def test_a_job_ends_when_two_servers_each_end_one_rank_at_once(server, second, monkeypatch):
    nodes = PastNode(server, "gpu-07"), PastNode(server, "gpu-08")
    for node, rank in zip(nodes, job(2), strict=True):
        store(server, node, START, processes=[rank])
    other, update = (
        threading.Thread(target=store, args=(second, nodes[1], START + 10)),
        intake.update_membership,
    )

    def update_and_linger(db, pulses):
        ended = update(db, pulses)
        if nodes[0].id in pulses:
            other.start()
            waits = text("SELECT count(*) FROM pg_locks WHERE NOT granted")
            eventually(lambda: not other.is_alive() or db.scalar(waits))
        return ended

    monkeypatch.setattr(intake, "update_membership", update_and_linger)
    store(server, nodes[0], START + 10)
    other.join()
    assert [each["ended_at"] for each in server.items("jobs")] == [START + 10]


def test_a_quiet_nodes_last_pulse_outlives_its_batch(server):
    quiet, lively = PastNode(server, "quiet"), PastNode(server, "lively")
    store(server, quiet, START, "working")
    dozing = PulseCache(server.context)
    store(server, quiet, START + 10, "idle")
    for server.now in (START + 20, START + 200):
        store(server, lively, server.now)
    trim_batches(server.context, "")
    assert count(server, pulse_batches) == 1
    dozing.refresh()
    for latest in (dozing, PulseCache(server.context)):
        assert latest.everything() == server.context.instance(PulseCache).everything()
        assert latest.get(quiet.id).states == ("idle",)


def test_a_pulse_whose_commit_failed_counts_in_full_when_it_comes_again(server, monkeypatch):
    node = PastNode(server)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(intake, "pack_batch", None)
        store(server, node, START, processes=job(1))
    assert server.get("gpu-states")["nodes"] == []
    store(server, node, START, processes=job(1))
    assert len(server.items("jobs")) == 1


def test_a_replaced_credential_stops_working_at_once(server, second):
    node = PastNode(server)
    body = arrival(node.id, START, card()).body
    assert second.call("POST", "agent/pulse", node.token, content=body).status_code == 200
    again = enrol(server.context, identify(server.context, server.admin, ("api",)), node.name)
    tokens = (node.token, node.token, again)
    assert [second.call("POST", "agent/pulse", each, content=body).status_code for each in tokens] == [
        401,
        401,
        200,
    ]
