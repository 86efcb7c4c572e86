"""The agent's messages reach a real server, whatever happens on the way."""

import json
import time
from dataclasses import replace

import pytest

from tests.serving import Server
from wavewatch.agents.sender import Sender, encoded
from wavewatch.agents.spool import Spool
from wavewatch.agents.uplink import Unreachable, Uplink
from wavewatch.app.ingest import pulse_reader
from wavewatch.app.ingest.pulses import Intake
from wavewatch.formats.packed_pulse import is_packed
from wavewatch.model.events import Event
from wavewatch.model.messages import CaptureMessage, EventsMessage, PulseMessage, Reply
from wavewatch.model.pulse import Pulse

FOR_EVER = float("inf")


def events(number):
    event = Event(kind="xid", code=number, severity="info", meaning="made up")
    return EventsMessage(id=f"m{number}", at=time.time(), boot="boot", origin="simulated", events=(event,))


def new_sender(url, token, folder):
    return Sender(Uplink(url, token, "gpu-07", folder / "credential"), Spool(folder / "spool"))


def test_an_outage_and_a_restart_of_both_sides_lose_nothing(tmp_path):
    with Server(tmp_path / "server") as server:
        url, token = server.url, server.token("agent")
        first = new_sender(url, token, tmp_path)
        assert first.send("events", events(1)) is not None
    assert first.send("events", events(2)) is None
    assert first.send("events", events(3)) is None

    with Server(tmp_path / "server", port=int(url.rpartition(":")[2])) as server:
        second = new_sender(url, "not needed: the node has its own credential", tmp_path)
        second.send_backlog(FOR_EVER)
        assert [each["code"] for each in server.items("events")] == [3, 2, 1]
        assert len(second.spool) == 0
    assert (tmp_path / "credential").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("older", [False, True])
def test_pulses_go_packed_and_as_json_to_a_server_that_refuses_that(tmp_path, monkeypatch, older):
    kinds, accept = [], Intake.accept
    monkeypatch.setattr(
        Intake, "accept", lambda self, push: kinds.append(is_packed(push.body)) or accept(self, push)
    )
    if older:
        monkeypatch.setattr(pulse_reader, "is_packed", lambda _: False)
    with Server(tmp_path / "server") as server:
        sender = new_sender(server.url, server.token("agent"), tmp_path)
        for name in "abc":
            sender.send("pulse", PulseMessage(id=name, at=time.time(), boot="b", pulse=Pulse(interval_s=10)))
        assert server.items("nodes")[0]["last_pulse_at"]
    assert kinds == ([True, False, False, False] if older else [True] * 3)
    assert (len(sender.spool), sender.spool.dropped) == (0, 0)


def test_a_wrong_token_keeps_the_messages(tmp_path):
    with Server(tmp_path / "server") as server:
        assert new_sender(server.url, "wrong", tmp_path).send("events", events(1)) is None
        new_sender(server.url, server.token("agent"), tmp_path).send_backlog(FOR_EVER)
        assert len(server.items("events")) == 1


def test_a_refused_or_cut_message_is_counted_and_blocks_no_other(tmp_path):
    spool = Spool(tmp_path / "spool")
    spool.add("pulse", b'{"version": 1, "id": "cut')
    with Server(tmp_path / "server") as server:
        sender = new_sender(server.url, server.token("agent"), tmp_path)
        sender.send(
            "capture", CaptureMessage(id="c", at=1, boot="boot", request="never made", failure="none")
        )
        sender.send_backlog(FOR_EVER)
        sender.send("events", events(1))
        assert (sender.spool.dropped, len(sender.spool), len(server.items("events"))) == (2, 0, 1)
        assert sender.spool.health().state == "failed"


def test_a_full_spool_drops_the_oldest_pulses_before_any_event(tmp_path):
    spool = Spool(tmp_path, cap_bytes=30)
    for kind, body in [
        ("events", b"e" * 10),
        ("pulse", b"1" * 10),
        ("pulse", b"2" * 10),
        ("pulse", b"3" * 10),
    ]:
        spool.add(kind, body)
    kept = []
    while waiting := spool.first():
        kept.append(waiting.body[:1])
        spool.remove(waiting)
    assert (kept, spool.dropped) == ([b"e", b"2", b"3"], 1)


@pytest.mark.parametrize("url", ["gpu-07:8470", "ftp://host", "http://"])
def test_an_address_that_is_none_is_refused(url):
    with pytest.raises(ValueError, match="no server address"):
        Uplink(url, "token", "gpu-07")


class Line:
    """Stands for the uplink. It notes what gets through, and refuses what `refuses` picks."""

    def __init__(self, folder):
        self.now, self.taken, self.tries, self.refuses = 0.0, [], 0, lambda message: False
        self.courier = Sender(self, Spool(folder), lambda: self.now)

    def push(self, kind, body):
        self.tries += 1
        if self.refuses(message := json.loads(body)):
            raise Unreachable("overloaded", retry_after_s=5)
        self.taken.append(message["id"])
        return Reply()

    def pulse(self, name, after_s=10):
        self.now += after_s
        self.courier.send(
            "pulse", PulseMessage(id=name, at=time.time(), boot="b", pulse=Pulse(interval_s=10))
        )


def test_after_an_outage_the_newest_pulse_goes_first_then_events_then_old_pulses(tmp_path):
    line = Line(tmp_path)
    line.refuses = lambda _: True
    line.pulse("first")
    line.pulse("second")
    line.courier.send("events", events(1))
    line.refuses = lambda _: False
    line.pulse("third")
    line.courier.send_backlog(FOR_EVER)
    assert line.taken == ["third", "m1", "first", "second"]


def test_old_pulses_wait_until_a_new_one_has_got_through(tmp_path):
    line = Line(tmp_path)
    line.refuses = lambda _: True
    line.pulse("first")
    line.refuses, line.now = lambda _: False, line.now + 60
    line.courier.send_backlog(FOR_EVER)
    assert line.taken == []


@pytest.mark.parametrize("kind", ["pulse", "events"])
def test_a_backlog_that_is_put_off_delays_no_new_pulse(tmp_path, kind):
    line = Line(tmp_path)
    line.courier.spool.add(kind, b'{"id": "old"}')
    line.refuses = lambda message: message["id"] == "old"
    for name in "abc":
        line.pulse(name, after_s=1)
        line.courier.send_backlog(FOR_EVER)
    assert (line.taken, line.tries, len(line.courier.spool)) == (["a", "b", "c"], 4, 1)


def test_retry_after_is_obeyed_and_a_fleet_does_not_come_back_at_once(tmp_path):
    waits = set()
    for number in range(40):
        line = Line(tmp_path / str(number))
        line.refuses = lambda _: True
        while line.tries < 2:
            line.courier.send("inventory", events(1), keep=False)
            line.now += 0.125
        waits.add(line.now - 0.125)
    assert (min(waits) >= 5, max(waits) <= 9, len(waits) > 8) == (True, True, True)


def test_the_spools_health_recovers_after_a_drop(tmp_path):
    now = [0]
    spool = Spool(tmp_path, cap_bytes=10, clock=lambda: now[0])
    for _ in range(2):
        spool.add("pulse", b"12345678")
    spool.remove(spool.first())
    assert spool.health().state == "failed"
    now[0] = 60
    assert (spool.health().state, spool.health().detail) == ("ok", "0 messages wait, 1 were dropped")


def test_a_pulses_age_comes_from_the_monotonic_clock(tmp_path):
    class Recorder:
        def push(self, kind, body):
            ages.append(json.loads(body)["age_s"])
            return Reply()

    ages, spool = [], Spool(tmp_path)
    old = PulseMessage(id="old", at=time.time() + 3600, boot="b", pulse=Pulse(interval_s=10), uptime_s=700)
    spool.add("pulse", encoded("pulse", old))
    sender = Sender(Recorder(), spool, lambda: 1000)
    sender.send("pulse", replace(old, id="new", at=time.time(), uptime_s=1000))
    sender.send_backlog(FOR_EVER)
    assert ages == [0, 300]
