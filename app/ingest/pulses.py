"""Stores a batch of pulses in one transaction, with the work that they cause."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, exists, insert, select

from wavewatch.app.captures.probes import waiting_probes
from wavewatch.app.captures.service import waiting_requests
from wavewatch.app.captures.tables import captures, probe_requests
from wavewatch.app.core.context import Context
from wavewatch.app.core.database import Lock, lock
from wavewatch.app.core.rows import insert_id
from wavewatch.app.incidents.action_log import waiting_actions
from wavewatch.app.incidents.action_tables import actions
from wavewatch.app.ingest import continuity, machines
from wavewatch.app.ingest.pulse_reader import Accepted, PulseReader
from wavewatch.app.jobs.last_readings import gap_before, keep_last_readings
from wavewatch.app.jobs.membership import lacking_ranks, update_membership
from wavewatch.app.jobs.sizes import large_jobs
from wavewatch.app.judging.triggers import JUDGE_JOB, JUDGE_NODE, jobs_to_judge
from wavewatch.app.nodes.batches import pack_batch
from wavewatch.app.nodes.history.samples import store_samples
from wavewatch.app.nodes.outlines import Outlines
from wavewatch.app.nodes.pulse_cache import PulseCache
from wavewatch.app.nodes.stored_pulse import StoredPulse
from wavewatch.app.nodes.summaries import summarise
from wavewatch.app.nodes.tables import nodes, pulse_batches
from wavewatch.app.work.queue import ensure, schedule
from wavewatch.model.messages import Reply

_JUDGING_TAKES_S = 1.0
_RECHECK_EVERY_S = 1800  # fixes a membership that two servers changed in the wrong order
_NOTHING = Reply()
_ANY_REQUEST = select(
    exists().where(captures.c.state == "requested"),
    exists(probe_requests.select()),
    exists().where(actions.c.due_at <= bindparam("now")),
)
_BOOTS = select(nodes.c.id, nodes.c.boot).where(nodes.c.id.in_(bindparam("nodes", expanding=True)))
_ADD_BATCH = insert(pulse_batches)


class Push(NamedTuple):
    node_id: int
    body: bytes
    received_at: float
    digest: str = ""  # of its credential


class Intake:
    goes_first = True

    def __init__(self, context: Context) -> None:
        self._context, self._cache = context, context.instance(PulseCache)
        self._reader = PulseReader(context.now, context.instance(Outlines))

    def store(self, pushes: Sequence[Push]) -> list[Reply]:
        return self.commit([self.accept(push) for push in pushes])

    def accept(self, push: Push) -> Accepted:
        """Raises Invalid."""
        return self._reader.read(push.node_id, push.body, push.received_at)

    def commit(self, pulses: Sequence[Accepted]) -> list[Reply]:
        context, now, shared = self._context, self._context.now(), self._context.database.shared
        newest, changed = self._newest(pulses)
        with context.database.write() as db:
            store_samples(context, db, [each.sample for each in pulses])
            if shared and changed:
                # Else two servers that each end a job's last ranks would both see the other's running.
                lock(db, Lock.MEMBERSHIP)
                newest, changed = self._newest(pulses)
            unknown_boot = self._update_nodes(db, changed) if changed else set()
            soon, scheduled = self._schedule_judging(db, list(newest.values()), now)
            any_capture, any_probe, any_action = db.execute(_ANY_REQUEST, {"now": now}).one()
            requests = waiting_requests(db) if any_capture else {}
            probes = waiting_probes(db, now) if any_probe else {}
            asked = waiting_actions(db, now) if any_action else {}
            entries = [each[:3] for each in newest.values()]
            batch_id = entries and insert_id(db, _ADD_BATCH, {"at": now, "pulses": pack_batch(entries)})
        if batch_id:
            self._cache.adopt(batch_id, entries)
        if scheduled:
            context.work_waits.set()
        replies = {
            node_id: Reply(
                requests=requests.get(node_id, ()),
                probes=probes.get(node_id, ()),
                actions=() if _is_shared(newest.get(node_id)) else asked.get(node_id, ()),
                send_inventory=node_id in unknown_boot,
                ask_again_s=_JUDGING_TAKES_S if node_id in soon else None,
            )
            for node_id in requests.keys() | probes.keys() | asked.keys() | unknown_boot | soon
        }
        return [replies.get(each.node_id, _NOTHING) for each in pulses]

    def _update_nodes(self, db: Connection, changed: Sequence[Accepted]) -> set[int]:
        """Gives those whose inventory is of another boot than their pulse."""
        pulses = {each.node_id: each.pulse for each in changed}
        differing = {each.node_id for each in changed if _changes_ranks(self._cache.get(each.node_id), each)}
        # A server that is behind finds every node silent. To decode them all would keep it behind.
        if returned := {key: pulse for key, pulse in pulses.items() if key not in differing}:
            differing |= lacking_ranks(db, returned)
        if differing and (
            ended := update_membership(db, {k: p for k, p in pulses.items() if k in differing})
        ):
            last = {key: pulse for key in pulses if (pulse := self._cache.get(key))}
            gaps = {key: gap_before(last[key], pulses[key], self._context.listened_s()) for key in last}
            keep_last_readings(db, ended, last, gaps)
        boots = db.execute(_BOOTS, {"nodes": list(pulses)})
        return {node_id for node_id, boot in boots if boot != pulses[node_id].boot}

    def _newest(self, pulses: Sequence[Accepted]) -> tuple[dict[int, Accepted], list[Accepted]]:
        """Each node's latest state, and those of them in which ranks may have started or ended."""
        cache = self._cache.refresh(own_batches_only=not self._context.database.shared)
        newest: dict[int, Accepted] = {}
        for each in pulses:
            node_id, pulse = each.node_id, each.pulse
            known = newest[node_id].pulse if node_id in newest else cache.get(node_id)
            before = known and (known if known.boot == pulse.boot else known.other)
            if before and before.boot == pulse.boot and continuity.may_have_forgotten(before, pulse):
                pulse = self._continued(node_id, before, pulse)
            if latest := machines.newest(known, pulse, each.age_s):
                newest[node_id] = each if latest is each.pulse else each._replace(pulse=latest)
        return newest, [each for each in newest.values() if _may_change_ranks(cache.get(each.node_id), each)]

    def _continued(self, node_id: int, before: StoredPulse, new: StoredPulse) -> StoredPulse:
        message = new.message()
        pulse = continuity.continued(before.message().pulse, message.pulse, new.at - before.at)
        if pulse == message.pulse:
            return new
        message = replace(message, pulse=pulse)
        return summarise(node_id, new.at, message, self._reader.compress(msgspec.json.encode(message)))

    def _schedule_judging(self, db: Connection, newest: list[Accepted], now: float) -> tuple[set[int], bool]:
        """The nodes that may soon be asked for a capture, and whether there is any work."""
        timings, jobs, node_keys, soon = self._context.settings.timings, set(), set(), {}
        for node_id, _, pulse, _ in newest:
            if (pulse.still or pulse.other) and not pulse.is_stale(now):
                jobs |= (its := jobs_to_judge(pulse, timings))
                if any(
                    0 <= each.stalled_s - timings.suspect_after_s < pulse.interval_s for each in pulse.still
                ):
                    soon[node_id] = its
            # The periodic check finds these too, some seconds later.
            if pulse.needs_check and (
                not (known := self._cache.get(node_id)) or known.states != pulse.states
            ):
                node_keys.add(str(node_id))
        ensure(db, JUDGE_JOB, jobs, now)
        ensure(db, JUDGE_NODE, node_keys, now)
        # Thousands of nodes would ask at once, for a few captures. These come with their next pulses.
        large = set(large_jobs(db, set().union(*soon.values()), now).values())
        for family in sorted(set().union(*soon.values()) - large):
            schedule(db, JUDGE_JOB, family, now)  # its probes may have set its task for seconds from now
        return {node_id for node_id, its in soon.items() if its - large}, bool(jobs or node_keys)


def _is_shared(accepted: Accepted | None) -> bool:
    """Of two machines with one name, the sound one might get the request."""
    return accepted is not None and accepted.pulse.shares_name()


def _may_change_ranks(known: StoredPulse | None, accepted: Accepted) -> bool:
    """The ranks of a silent node may have been ended without it."""
    return known is None or known.is_stale(accepted.pulse.at) or _changes_ranks(known, accepted)


def _changes_ranks(known: StoredPulse | None, accepted: Accepted) -> bool:
    new = accepted.pulse
    if known is None or known.processes != new.processes:
        return True
    if known.other or new.other:
        return [p.processes for p in known.by_boot().values()] != [
            p.processes for p in new.by_boot().values()
        ]
    offset_s = accepted.node_id * 7  # so that the nodes take turns
    return (known.at + offset_s) // _RECHECK_EVERY_S != (new.at + offset_s) // _RECHECK_EVERY_S
