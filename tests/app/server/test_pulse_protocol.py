"""An agent's usual pulse is answered without ASGI, just as it would be with it."""

import http.client
import socket
import threading
from contextlib import closing

import pytest

from tests.past import PastNode, arrival, card
from tests.serving import START, Server
from wavewatch.agents.uplink import Connection
from wavewatch.app.access.tables import tokens
from wavewatch.app.ingest import rate
from wavewatch.app.ingest.endpoint import PULSE_PATH, Endpoint

pytestmark = pytest.mark.synthetic


class Line:
    """One connection. Its requests are those that the agent's own client writes."""

    def __init__(self, server):
        self.server, self.node = server, PastNode(server)
        self.socket = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), 60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")

    def request(self, number=0, body=None):
        connection, written = Connection(self.server.url), []
        connection._http.send = written.append
        connection._http.getresponse = lambda: 1 / 0
        with pytest.raises(ZeroDivisionError):
            body = body or arrival(1, START + number, card(power_watts=number), received_at=START).body
            connection.call(PULSE_PATH, self.node.token, body)
        return b"".join(written)

    def answer(self):
        status, headers = int(self.file.readline().split()[1]), http.client.parse_headers(self.file)
        return status, headers["Content-Type"], self.file.read(int(headers["Content-Length"]))

    def ask(self, request):
        self.socket.sendall(request)
        return self.answer()

    def close(self):
        self.file.close()
        self.socket.close()


@pytest.fixture
def line(tmp_path):
    with Server(tmp_path) as server, closing(Line(server)) as line:
        assert line.ask(line.request())[0] == 200  # the server now knows the token
        yield line


@pytest.fixture
def through_asgi(line, monkeypatch):
    calls, call = [], Endpoint.__call__
    monkeypatch.setattr(Endpoint, "__call__", lambda *given: calls.append(1) or call(*given))
    return calls


@pytest.mark.parametrize(("body", "status"), [(None, 200), (b"{", 422)])
def test_both_ways_give_one_answer(line, through_asgi, body, status):
    usual = line.request(0, body)
    direct = line.ask(usual)
    assert (direct[0], len(through_asgi)) == (status, 0)

    assert line.ask(usual.replace(b"\r\n\r\n", b"\r\nX-Forwarded-For: 10.0.0.1\r\n\r\n", 1)) == direct
    assert len(through_asgi) == 1


def test_a_revoked_credential_and_a_flood_are_refused(line, through_asgi, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(rate, "MOST_PULSES_A_MINUTE", 1)
        assert line.ask(line.request(1))[0] == 429
    assert not through_asgi  # where it would count a second time
    with line.server.context.database.write() as db:
        db.execute(tokens.delete().where(tokens.c.kind == "node"))

    assert [line.ask(line.request(2))[0] for _ in range(2)] == [401, 401]
    assert len(line.node.history()["times"]) == 1


def test_what_follows_a_waiting_pulse_is_answered_after_it(line, through_asgi, monkeypatch):
    taken, take = threading.Event(), Endpoint.take_known
    monkeypatch.setattr(Endpoint, "take_known", lambda *given: taken.set() or take(*given))
    with line.server.context.database.write():
        line.socket.sendall(line.request(1))
        assert taken.wait(60)
        line.socket.sendall(b"GET /nothing HTTP/1.1\r\nHost: here\r\n\r\n")
        line.server.http.get("/livez")  # by which time the server has read that

    assert [line.answer()[0] for _ in range(2)] == [200, 404]
    assert not through_asgi


def test_a_body_that_looks_like_a_pulse_is_only_a_body(line):
    inner = line.request(1)
    line.socket.sendall(line.request(body=inner).removesuffix(inner))
    line.server.http.get("/livez")

    assert line.ask(inner)[0] == 422
    assert len(line.node.history()["times"]) == 1
