"""Incidents that no job answers for: a silent node, and a GPU that is lost, mute or faulted."""

from collections import defaultdict

import msgspec
from sqlalchemy import Connection, select, update

from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row
from wavewatch.app.events.tables import events
from wavewatch.app.incidents import lifecycle
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.incidents.triggers import JUDGE_NODE, is_ailing
from wavewatch.app.nodes.tables import gpus, nodes
from wavewatch.app.pulses.latest import Heard
from wavewatch.app.work.queue import ensure
from wavewatch.diagnosis.devices import EVENT_LIFE_S, judge_device
from wavewatch.diagnosis.paging import Paging
from wavewatch.diagnosis.wording import duration
from wavewatch.model.events import Event
from wavewatch.model.pulse import GpuReading

_AGAIN_S = 5


def is_silent(context: Context, heard: Heard) -> bool:
    """Time in which the server itself was down does not count."""
    silent_s = context.now() - max(heard.at, context.started_at)
    return silent_s > max(context.settings.timings.silent_after_s, 3 * heard.interval_s)


def find_silent_nodes(context: Context, _key: str) -> float:
    context.latest.refresh()
    silent = [
        str(node_id) for node_id, heard in context.latest.everything().items() if is_silent(context, heard)
    ]
    if silent:
        with context.database.write() as db:
            ensure(db, JUDGE_NODE, silent, context.now())
    return context.now() + _AGAIN_S


def judge(context: Context, key: str) -> float | None:
    context.latest.refresh()
    node_id, now = int(key), context.now()
    heard, prefix = context.latest.get(node_id), f"node:{node_id}:"
    with context.database.write() as db:
        node = db.execute(
            select(nodes.c.name, nodes.c.origin, nodes.c.last_pulse_at).where(nodes.c.id == node_id)
        ).one()
        cards = {
            g.pci_address: g
            for g in db.execute(select(gpus).where(gpus.c.node_id == node_id, gpus.c.present))
        }
        known = {
            row.subject: row
            for row in db.execute(select(incidents).where(incidents.c.open_subject.startswith(prefix)))
        }
        situations = _device_situations(context, db, node_id, node, cards, known)
        if heard and (is_silent(context, heard) or (prefix in known and heard.is_stale(now))):
            situations[prefix] = _silence(context, node, heard, len(cards))
            if node.last_pulse_at != heard.at:
                saved = {"last_pulse": heard.body, "last_pulse_at": heard.at}
                db.execute(update(nodes).where(nodes.c.id == node_id).values(saved))
        for subject, situation in situations.items():
            lifecycle.report(context, db, subject, situation)
        for subject in known.keys() - situations.keys():
            expired = known[subject].verdict in ("faulted", "driver-warning")
            lifecycle.resolve(context, db, known[subject], "expired" if expired else "recovered")
    return now + _AGAIN_S if situations else None


def _silence(context: Context, node: Row, heard: Heard, gpu_count: int) -> lifecycle.Situation:
    silent_s = context.now() - heard.at
    watched_s = context.now() - max(heard.at, context.started_at)
    return lifecycle.Situation(
        kind="node",
        origin=node.origin or "native",
        verdict="silent",
        summary=f"Node {node.name} has sent nothing for {duration(silent_s)}.",
        evidence=("the node is down or cut off, or its agent has stopped",),
        since=heard.at,
        paging=Paging(watched_s >= context.settings.timings.page_after_s),
        gpu_count=gpu_count,
        node=node.name,
    )


def _device_situations(
    context: Context, db: Connection, node_id: int, node: Row, cards: dict[str, Row], known: dict[str, Row]
) -> dict[str, lifecycle.Situation]:
    """All that is wrong with one GPU is one incident, as it has one cause."""
    now, timings, heard = context.now(), context.settings.timings, context.latest.get(node_id)
    readings: dict[str | None, GpuReading] = {
        each.pci_address: each
        for each in (heard.message().pulse.gpus if heard else ())
        if is_ailing(each, timings)
    }
    reported: dict[str | None, list[Event]] = defaultdict(list)
    recent = select(events).where(events.c.node_id == node_id, events.c.at > now - max(EVENT_LIFE_S.values()))
    for row in db.execute(recent.where(events.c.severity != "info").order_by(events.c.at).limit(1000)):
        if now - row.at < EVENT_LIFE_S[row.severity]:
            reported[row.pci_address].append(msgspec.json.decode(row.event, type=Event))
    situations = {}
    for address in readings.keys() | reported.keys():
        subject, card = f"node:{node_id}:{address or 'driver'}", cards.get(address or "")
        device = f"GPU {card.index}" if card else f"the device at {address}" if address else "the driver"
        since = known[subject].since if subject in known else now
        judged = judge_device(
            f"{device} of {node.name}", readings.get(address), reported[address], now - since, timings
        )
        situations[subject] = lifecycle.Situation(
            kind="gpu",
            origin=node.origin or "native",
            verdict=judged.verdict,
            summary=judged.summary,
            evidence=judged.evidence,
            since=since,
            paging=Paging(judged.page),
            gpu_count=int(judged.verdict != "driver-warning"),
            node=node.name,
            gpu=card.identity if card else None,
        )
    return situations
