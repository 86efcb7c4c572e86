"""Connections to PostgreSQL are checked before use, and mostly without a round trip."""

import pytest
from sqlalchemy import make_url, text

from wavewatch.app.core import engines

pytestmark = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
PID = text("SELECT pg_backend_pid()")


@pytest.fixture
def two(database_url):
    both = [engines.postgresql_engine(make_url(database_url), 1) for _ in range(2)]
    yield both
    for each in both:
        each.dispose()


def pid_of(engine):
    with engine.connect() as db:
        return db.scalar(PID)


def test_a_connection_that_the_database_has_closed_is_replaced_with_no_error(two):
    before = pid_of(two[0])
    with two[1].connect() as db:
        assert db.scalar(text(f"SELECT pg_terminate_backend({before}, 60000)"))

    assert pid_of(two[0]) != before


def test_only_a_connection_that_has_been_idle_is_pinged(two, monkeypatch):
    pings = []
    monkeypatch.setattr(two[0].dialect, "do_ping", pings.append)
    for idle_after_s, count in ((3600, 0), (-1, 2)):
        monkeypatch.setattr(engines, "_PING_AFTER_S", idle_after_s)
        assert pid_of(two[0]) == pid_of(two[0])
        assert len(pings) == count


def test_queries_are_not_compiled(two):
    """The planner overrates some pages' queries, and would compile them anew for each request."""
    for _ in range(2):
        with two[0].connect() as db:
            assert db.scalar(text("SHOW jit")) == "off"
