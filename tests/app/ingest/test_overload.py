"""What the server cannot take now gets 503 with Retry-After, and is taken later."""

import http.client
import selectors
import threading
from contextlib import ExitStack, closing

import pytest

from tests.past import PastNode, arrival, card
from tests.serving import START, Server, eventually
from wavewatch.app.ingest import pulses, writer
from wavewatch.app.ingest.pulses import Intake
from wavewatch.app.jobs.membership import end_ranks
from wavewatch.app.jobs.tables import ranks
from wavewatch.app.server import admission
from wavewatch.app.work import watch
from wavewatch.model.processes import Process

pytestmark = pytest.mark.synthetic
REFUSED, TAKEN = (503, "5"), (200, None)


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as running:
        yield running


@pytest.fixture
def begin(server):
    """Sends a request, or only its headers, and does not wait for the answer."""
    with ExitStack() as stack:

        def send(token, body, path="agent/pulse", **headers):
            connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(
                "POST", f"/api/v1/{path}", body, headers | {"Authorization": f"Bearer {token}"}
            )
            return stack.enter_context(closing(connection))

        yield send


def answer(connection):
    response = connection.getresponse()
    return response.status, response.getheader("Retry-After")


def body(at):
    return arrival(1, at, card(power_watts=1), received_at=max(at, START)).body


def test_a_slow_database_puts_old_pulses_off_first_and_loses_no_taken_one(server, begin, monkeypatch):
    monkeypatch.setattr(writer, "BACKLOG_WAITS_FROM", 1)
    monkeypatch.setattr(writer, "MOST_WAITING", 3)
    node, committing, added = PastNode(server), threading.Event(), []
    commit, add = Intake.commit, writer.Writer.add
    monkeypatch.setattr(Intake, "commit", lambda *given: committing.set() or commit(*given))
    monkeypatch.setattr(writer.Writer, "add", lambda *given: added.append(1) or add(*given))

    def push(content):
        before, connection = len(added), begin(node.token, content)
        eventually(lambda: len(added) > before)
        return connection

    with server.context.database.write():
        held = [push(body(START))]
        assert committing.wait(60)
        held.append(push(body(START - 20)))
        assert answer(push(body(START - 10))) == REFUSED
        broken = push(b"{")
        held.append(push(body(START + 1)))
        assert answer(push(body(START + 2))) == REFUSED
        assert server.get("gpu-states")["nodes"] == []
    assert ([answer(each) for each in held], answer(broken)) == ([TAKEN] * 3, (422, None))
    assert answer(push(body(START - 10))) == TAKEN
    assert node.history()["times"] == [START - 20, START - 10, START, START]


def test_bodies_under_way_are_bounded_and_starve_no_other_kind(server, begin):
    node = PastNode(server)
    uploads = [begin(node.token, b"{", "agent/capture", content_length=str(32 * 2**20)) for _ in range(4)]
    eventually(lambda: answer(begin(node.token, b"{}", "agent/events")) == REFUSED)
    assert answer(begin(node.token, iter([b"{}"]), "agent/events")) == REFUSED
    assert answer(begin(node.token, iter([body(START)]))) == TAKEN
    assert server.get("gpu-states")["nodes"] == ["gpu-07"]
    uploads[0].close()
    eventually(lambda: answer(begin(node.token, b"{}", "agent/events")) == (422, None))


def test_requests_under_way_are_bounded(server, begin):
    node = PastNode(server)
    unfinished = [begin(node.token, b"{", "agent/events", content_length="2") for _ in range(257)]
    with selectors.DefaultSelector() as answered:
        for connection in unfinished:
            answered.register(connection.sock, selectors.EVENT_READ, connection)
        assert [answer(key.data) for key, _ in answered.select(60)] == [REFUSED]
    assert answer(begin(node.token, body(START))) == TAKEN


def test_a_body_that_never_ends_gives_its_place_up(server, begin, monkeypatch):
    node = PastNode(server)
    monkeypatch.setattr(admission, "BODY_WITHIN_S", 0.05)
    assert answer(begin(node.token, b"{", "agent/events", content_length="2")) == REFUSED


def test_slow_uploads_keep_no_form_out(server, begin):
    form = {"content_length": str(2**30), "content_type": "multipart/form-data; boundary=b"}
    for _ in range(4):
        begin(server.admin, b"--b", "uploads", **form)
    eventually(lambda: answer(begin(server.admin, b"", "uploads")) == REFUSED)
    assert server.call("POST", "tokens", json={"name": "another", "role": "viewer"}).status_code == 201


@pytest.mark.parametrize("ended", [False, True])
def test_a_late_pulse_is_decoded_only_if_its_ranks_were_ended_meanwhile(server, monkeypatch, ended):
    """Or a server that is once behind would stay behind."""
    node, decoded, update = PastNode(server), [], pulses.update_membership
    processes = [Process(pid=pid, start_ticks=1, job="name:train") for pid in (7, 8)]
    intake = Intake(server.context)
    intake.store([arrival(node.id, server.now, card(), processes=processes)])
    if ended:
        with server.context.database.write() as db:
            end_ranks(db, db.execute(ranks.select().limit(1)).all(), {node.id: server.now})
    monkeypatch.setattr(pulses, "update_membership", lambda *given: decoded.append(1) or update(*given))
    monkeypatch.setattr(pulses, "_RECHECK_EVERY_S", 10**12)

    server.now += 60
    intake.store([arrival(node.id, server.now, card(), processes=processes)])

    assert len(decoded) == ended
    with server.context.database.read() as db:
        assert [row.ended_at for row in db.execute(ranks.select())] == [None, None]


@pytest.mark.parametrize(("refused", "overloaded"), [("pulse", True), ("probe", False), (None, False)])
def test_nodes_whose_pulses_are_refused_are_not_silent(
    server, begin, monkeypatch, caplog, refused, overloaded
):
    """Or an overload would open an incident for every node, and that work would prolong it."""
    node = PastNode(server)
    assert answer(begin(node.token, body(START))) == TAKEN
    monkeypatch.setattr(writer, "MOST_WAITING", 0)

    for _ in range(20):
        server.now += 5
        if refused:
            assert (
                answer(begin(node.token, arrival(1, server.now, card()).body, f"agent/{refused}")) == REFUSED
            )
        watch.mark(server.context)
    server.context.listening_since = watch.listening_since(server.context)
    server.work()

    assert [each["check"] for each in server.items("incidents")] == ([] if overloaded else ["node-down"])
    assert caplog.text.count("The server is overloaded") == overloaded
