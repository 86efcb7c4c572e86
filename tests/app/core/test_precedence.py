import threading

from wavewatch.app.core import precedence


def test_long_work_waits_only_while_pulses_are_stored(monkeypatch):
    monkeypatch.setattr(precedence, "_LONGEST_WAIT_S", 60)
    precedence.give_way()
    work = threading.Thread(target=precedence.give_way)
    with precedence.pulses_first():
        work.start()
        work.join(0.05)
        assert work.is_alive()
    work.join(30)
    assert not work.is_alive()
