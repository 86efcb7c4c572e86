"""A cache of every node's digests. A request reads a few nodes that have changed; a thread, many.

States and gauges come from each node's newest pulse at once. Jobs and users need its outline.
"""

import logging
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy.exc import SQLAlchemyError

from wavewatch.app.core.context import Context
from wavewatch.app.core.precedence import rest
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.fleet.digests import NodeFacts, PulseDigest, digest_node, digest_pulse
from wavewatch.app.nodes.inventory_cache import InventoryCache, Totals, fleet_totals
from wavewatch.app.nodes.outlines import Outline, Outlines
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.stored_pulse import StoredPulse
from wavewatch.diagnosis.drift import differences

log = logging.getLogger(__name__)

SMALL_FLEET = 128  # nodes
_AFTER_THE_ANSWER_S = 0.2
_INVENTORIES_EVERY_S = 10  # at most, in a large fleet


class NodeRow(msgspec.Struct, gc=False):
    """A node with all its GPUs, or with some."""

    node: NodeFacts
    stored: StoredPulse | None
    digest: PulseDigest | None  # None: it has no pulse, or that is still to be read
    positions: Sequence[int]  # in the tuples of `node` and `digest`
    states: tuple[str, ...]  # one for each position


class Snapshot(NamedTuple):
    nodes: list[NodeRow]  # by name
    unread: int  # nodes whose inventory or latest pulse is still to be read
    oldest_at: float | None  # of the pulses that are shown, but for silent nodes


class FleetIndex:
    def __init__(self, context: Context) -> None:
        self._inventories, self._outlines = InventoryCache(digest_node), context.instance(Outlines)
        self._nodes: list[NodeFacts] = []
        self._totals: Totals | None = None
        self._read_at = -float("inf")
        self._reading = threading.Lock()

    def inventories(self, context: Context) -> tuple[list[NodeFacts], int]:
        """By name, and how many are still to be read. It decodes no pulse."""
        totals = fleet_totals(context)
        if totals != self._totals and totals.nodes <= SMALL_FLEET:
            with self._reading:
                self._read_inventories(context)
        elif totals != self._totals and (
            totals.nodes != len(self._nodes) or abs(context.now() - self._read_at) >= _INVENTORIES_EVERY_S
        ):
            self.catch_up_soon(context)
        known = self._nodes
        return known, max(totals.nodes - len(known), 0)

    def pulses(
        self, context: Context, nodes: list[NodeFacts]
    ) -> Iterator[tuple[NodeFacts, StoredPulse | None, Outline | None]]:
        """A pulse that is still to be read has no outline."""
        latest, decoded = latest_pulses(context).everything(), 0
        for node in nodes:
            stored = latest.get(node.id)
            outline = self._outlines.known(node.id, stored) if stored is not None else None
            if outline is None and stored is not None and (decoded := decoded + 1) <= SMALL_FLEET:
                outline = self._outlines.of(node.id, stored)
            yield node, stored, outline
        if decoded > SMALL_FLEET:
            self.catch_up_soon(context)

    def snapshot(self, context: Context, scope: Scope, names: Container[str] | None = None) -> Snapshot:
        known, unread = self.inventories(context)
        known = known if names is None else [node for node in known if node.name in names]
        rows, oldest_at = [], (now := context.now())
        for node, stored, outline in self.pulses(context, known):
            digest = digest_pulse(scope, outline, node.addresses) if outline else None
            count = len(node.addresses)
            unread += outline is None and stored is not None
            if stored is None or stored.is_stale(now):
                states = ("silent" if stored else "unknown",) * count
            else:
                states = stored.states
                if stored.cards != node.addresses:
                    states = tuple([stored.state_of(each, now) for each in node.addresses])
                if stored.at < oldest_at:
                    oldest_at = stored.at
            rows.append(NodeRow(node, stored, digest, range(count), states))
        return Snapshot(rows, unread, oldest_at if rows else None)

    def catch_up_soon(self, context: Context) -> None:
        if self._reading.acquire(blocking=False):
            reader = threading.Timer(_AFTER_THE_ANSWER_S, self._catch_up, (context,))
            reader.daemon = True
            reader.start()

    def _catch_up(self, context: Context) -> None:
        try:
            self._read_inventories(context, rest)
            for node_id, stored in latest_pulses(context).everything().items():
                self._outlines.of(node_id, stored)
                rest()
        except SQLAlchemyError as error:
            log.error("The fleet could not be read: %s", getattr(error, "orig", error))
        finally:
            self._reading.release()

    def _read_inventories(self, context: Context, pause: Callable[[], None] = lambda: None) -> None:
        if (totals := fleet_totals(context)) == self._totals:
            return
        found = self._inventories.read(context, pause)
        by_profile = differences(node.profile for node in found)
        for node in found:
            node.differences = by_profile[node.profile]
        self._nodes = sorted(found, key=lambda node: node.order)
        self._totals, self._read_at = totals, context.now()


def snapshot(context: Context, scope: Scope, names: Container[str] | None = None) -> Snapshot:
    """Of those nodes, or of all."""
    return context.instance(FleetIndex).snapshot(context, scope, names)
