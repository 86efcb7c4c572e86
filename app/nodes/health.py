"""The health of nodes and GPUs: their faults, or else whether a present reading shows them."""

from collections.abc import Collection, Mapping

import msgspec
from sqlalchemy import Connection, delete, insert, select

from wavewatch.app.nodes.health_tables import node_faults
from wavewatch.app.nodes.history.formats import GAUGES_BYTES, pack_gauges
from wavewatch.app.nodes.stored_pulse import StoredPulse
from wavewatch.diagnosis.health import health_of
from wavewatch.model.common import Severity
from wavewatch.model.health import Health
from wavewatch.model.pulse import Gauges

NO_GAUGES = pack_gauges(Gauges())
READ_STATES = frozenset(("working", "kernels-end", "stalled", "idle"))


class Fault(msgspec.Struct, frozen=True):
    severity: Severity
    devices: tuple[str, ...] = ()


Faults = Mapping[str, Fault]  # of one node, by the subject of the incident
_DECODER = msgspec.json.Decoder(dict[str, Fault])


def load_faults(db: Connection, node_ids: Collection[int] | None = None) -> dict[int, Faults]:
    query = select(node_faults.c.node_id, node_faults.c.faults)
    rows = db.execute(query if node_ids is None else query.where(node_faults.c.node_id.in_(node_ids)))
    return {node_id: _DECODER.decode(faults) for node_id, faults in rows}


def store_faults(db: Connection, faults: Mapping[int, Faults]) -> None:
    """By node."""
    if faults:
        db.execute(delete(node_faults).where(node_faults.c.node_id.in_(faults)))
    if rows := [{"node_id": key, "faults": msgspec.json.encode(own)} for key, own in faults.items() if own]:
        db.execute(insert(node_faults), rows)


def gpu_health(faults: Faults, stored: StoredPulse | None, address: str, now: float) -> Health:
    severities = (each.severity for each in faults.values() if address in each.devices)
    return health_of(severities, _is_read(stored, address, now))


def node_health(faults: Faults, stored: StoredPulse | None, now: float) -> Health:
    cards = stored.cards if stored else ()
    is_read = bool(cards) and all(_is_read(stored, each, now) for each in cards)
    return health_of((each.severity for each in faults.values()), is_read)


def _is_read(stored: StoredPulse | None, address: str, now: float) -> bool:
    state = stored.state_of(address, now) if stored else "silent"
    if state != "unknown" or stored is None or address not in stored.cards:
        return state in READ_STATES
    # Some GPUs give their sensors, and nothing from which to tell a hang.
    return stored.gauges[stored.cards.index(address) * GAUGES_BYTES :][:GAUGES_BYTES] != NO_GAUGES
