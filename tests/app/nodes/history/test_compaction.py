"""Compaction changes no answer, whenever it runs and wherever it stops."""

import threading
from itertools import pairwise

import pytest
from sqlalchemy import select, text

from tests.past import PastNode, arrival, card, compact_all, count
from tests.serving import START, Server, eventually
from wavewatch.app.ingest.pulses import Intake
from wavewatch.app.nodes.history import compaction
from wavewatch.app.nodes.history.samples import store_samples
from wavewatch.app.nodes.history.tables import chunks, compactions, samples

pytestmark = pytest.mark.synthetic
HOUR_AGO = START - 3600  # START is a full hour


def test_past_hours_become_chunks_and_read_the_same(server):
    node = PastNode(server)
    server.now += 600
    times = [START - 7200 + 30.125 * step for step in range(259)]
    node.send(
        times, lambda at: [card(power_watts=399.8, memory_used_bytes=62_717 * 2**20, dram_percent=at % 7)]
    )
    before = node.history()
    compact_all(server)
    assert (count(server, chunks), count(server, samples)) == (2, sum(at >= START for at in times))
    assert node.history() == before
    assert before["times"] == times
    assert before["gauges"] == {
        "memory_used_bytes": [62_717 * 2**20] * 259,
        "power_watts": [399.8] * 259,
        "dram_percent": [at % 7 for at in times],
    }


def test_a_late_backlog_is_merged_in_and_its_repeats_are_not(server):
    node, other = PastNode(server), PastNode(server, "gpu-08")
    server.now += 600
    times = [HOUR_AGO + 10 * step for step in range(12)]
    node.send(times[::2])
    other.send(times)
    compact_all(server)
    node.send(times[3:])
    expected = [times[0], *times[2:]]
    assert node.history()["times"] == expected
    compact_all(server)
    assert (count(server, chunks), count(server, samples)) == (2, 0)
    assert node.history() == {"times": expected, "gauges": {"power_watts": [at % 1000 for at in expected]}}
    assert other.history()["times"] == times


def test_no_step_hides_a_point_and_pulses_between_steps_are_kept(server, monkeypatch):
    monkeypatch.setattr(compaction, "_STEPS_IN_A_TURN", 1)
    monkeypatch.setattr(compaction, "_NODES_AT_ONCE", 2)
    monkeypatch.setattr(compaction, "_ROWS_AT_ONCE", 300)
    nodes = [PastNode(server, f"gpu-{number}") for number in range(3)]
    server.now += 600
    sent = []
    for step in range(9):
        sent.append(HOUR_AGO + 400 * step)
        for node in nodes:
            node.send(sent[-1:])
        compaction.compact(server.context, "")
        assert [node.history()["times"] for node in nodes] == [sent] * 3
    compact_all(server)
    compact_all(server)
    assert (count(server, samples), count(server, compactions)) == (0, 0)
    assert [node.history()["times"] for node in nodes] == [sent] * 3


def test_nodes_that_pulse_very_often_are_taken_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "_ROWS_AT_ONCE", 50)
    with Server(tmp_path, now=START + 600) as server:
        nodes, times = [PastNode(server, f"gpu-{n}") for n in range(2)], [HOUR_AGO + n for n in range(80)]
        for node in nodes:
            node.send(times)
        compact_all(server)
        assert ([node.history()["times"] for node in nodes], count(server, samples)) == ([times] * 2, 0)


def test_sqlite_removes_a_large_slot_in_several_transactions(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "_STEPS_IN_A_TURN", 1)
    monkeypatch.setattr(compaction, "_REMOVED_AT_ONCE", 4)
    with Server(tmp_path, now=START + 600) as server:
        node, times, left = PastNode(server), [HOUR_AGO + n for n in range(10)], []
        node.send(times)
        while compaction.compact(server.context, "") < server.now + 1:
            left.append(count(server, samples))
        assert (sorted(set(left)), count(server, compactions)) == ([0, 2, 6, 10], 0)
        assert node.history()["times"] == times


def test_a_step_that_another_process_has_done_is_not_done_again(server):
    node = PastNode(server)
    server.now += 600
    node.send([HOUR_AGO])
    compaction._plan(server.context)
    with server.context.database.read() as db:
        overtaken = db.execute(select(compactions)).one()
    compact_all(server)
    node.send([HOUR_AGO + 10])
    compaction._merge(server.context, overtaken)
    compaction._remove(server.context, overtaken)
    with server.context.database.read() as db:
        assert db.scalars(select(chunks.c.point_count)).all() == [1]
    assert node.history()["times"] == [HOUR_AGO, HOUR_AGO + 10]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_sample_whose_commit_is_slow_is_not_removed_unmerged(server):
    node, context = PastNode(server), server.context
    server.now += 600
    slow = Intake(context).accept(arrival(node.id, HOUR_AGO, card(power_watts=1), received_at=server.now))
    compacting = threading.Thread(target=compact_all, args=(server,))
    with context.database.write() as db:
        store_samples(context, db, [slow.sample])
        node.send([HOUR_AGO + 10])
        compacting.start()
        eventually(lambda: db.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted")))
    compacting.join()
    compact_all(server)
    assert (node.history()["times"], count(server, samples)) == ([HOUR_AGO, HOUR_AGO + 10], 0)


def test_partitions_have_their_own_history_while_they_exist(server):
    node = PastNode(server)
    server.now += 600
    node.send([HOUR_AGO], lambda _: [card(power_watts=1)])
    node.send([HOUR_AGO + 10], lambda _: [card(power_watts=2), card("7", dram_percent=3), card("a\0")])
    node.send([HOUR_AGO + 20], lambda _: [])
    for _ in range(2):
        assert node.history()["gauges"] == {"power_watts": [1, 2]}
        assert node.history(partition="7") == {"times": [HOUR_AGO + 10], "gauges": {"dram_percent": [3]}}
        assert node.history(partition="8") == {"times": [], "gauges": {}}
        compact_all(server)


def test_a_long_span_is_thinned_evenly_and_ends_with_the_newest_point(tmp_path):
    with Server(tmp_path, now=START + 600) as server:
        node = PastNode(server)
        node.send([server.now - 10 * step for step in range(9000)])
        before = node.history()
        compact_all(server)
        assert node.history() == before
        times = before["times"]
        assert (len(times), times[0] >= server.now - 86_400, times[-1]) == (361, True, server.now)
        assert {later - earlier for earlier, later in pairwise(times[:-1])} == {240}
        assert before["gauges"]["power_watts"] == [at % 1000 for at in times]
        assert len(node.history(3600)["times"]) == 361


def test_a_span_has_its_first_and_last_points_though_the_nodes_clock_is_off(tmp_path):
    with Server(tmp_path, now=START + 600) as server:
        times = [HOUR_AGO + 10 * step for step in range(-9, 10)]
        for off_s in (-29, 29):
            node = PastNode(server, f"gpu{off_s}")
            pushes = [
                arrival(node.id, at + off_s, card(power_watts=1))._replace(received_at=at) for at in times
            ]
            Intake(server.context).store(pushes)
            for _ in range(2):
                assert node.history(60, until=HOUR_AGO + 60)["times"] == times[9:16]
                assert node.history(60, until=HOUR_AGO - 10)["times"] == times[2:9]
                compact_all(server)


def test_a_span_of_months_reads_one_hour_for_each_step(server):
    node = PastNode(server)
    server.now += 3000
    node.send([START - 3600 * hours for hours in range(1, 20)])
    compact_all(server)
    times = node.history(90 * 86_400, until=HOUR_AGO + 60)["times"]
    assert times == [HOUR_AGO - 3600 * hours for hours in (18, 12, 6, 0)]


def test_unknown_stays_unknown_and_an_absurd_value_becomes_so(tmp_path):
    with Server(tmp_path, now=START + 600) as server:
        node, watts = PastNode(server), {HOUR_AGO: 0, HOUR_AGO + 10: None, HOUR_AGO + 20: 1e300}
        node.send(watts, lambda at: [card(power_watts=watts[at], temperature_celsius=-5.5)])
        compact_all(server)
        assert node.history()["gauges"] == {"power_watts": [0, None, None], "temperature_celsius": [-5.5] * 3}


@pytest.mark.parametrize(("hours_late", "rest_s"), [(1, 0.75), (4, 0.1)])
def test_it_rests_less_when_it_has_fallen_behind(server, monkeypatch, hours_late, rest_s):
    monkeypatch.setattr(compaction, "_ROWS_IN_A_TURN", 1)
    PastNode(server).send([HOUR_AGO])
    server.now += hours_late * 3600
    assert compaction.compact(server.context, "") == server.now + rest_s
