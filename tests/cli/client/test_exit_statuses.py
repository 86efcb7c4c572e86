"""Every command that calls a server gives 0, 2 or 130. The verdicts of `wait` are in test_acting.py."""

import pytest

from tests.app.delivery.paging import hang
from wavewatch.cli.client.api import Api
from wavewatch.cli.main import _CLIENT

pytestmark = pytest.mark.synthetic
READING = {
    "status": (),
    "incidents": (),
    "incident": (1,),
    "job": (4410,),
    "node": ("gpu-07",),
    "actions": (),
    "ack": (1,),
}
WAITING = {"probe": (4410,), "capture": (4410, "--yes"), "wait": (4410,)}


def test_each_command(plain, use, client, monkeypatch):
    assert {*READING, *WAITING, "login", "logout"} == set(_CLIENT)
    hang(use(plain))
    everything = READING | WAITING | {"login": ()}

    def statuses(commands, *more):
        return {client(name, *words, *more).status for name, words in commands.items()}

    assert statuses(READING | {"login": (), "logout": ()}) == {0}
    assert statuses(everything, "--token", "ww_wrong") == statuses(everything, "--no-such-flag") == {2}

    def ctrl_c(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Api, "call", ctrl_c)
    assert statuses(everything) == {130}
