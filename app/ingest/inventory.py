"""Takes the nodes' inventories."""

from collections.abc import Mapping

import msgspec
from sqlalchemy import Connection, select, update

from wavewatch.app.access import audit
from wavewatch.app.core.context import Context
from wavewatch.app.core.schema import Row, upsert
from wavewatch.app.ingest.facts import follow_inventory
from wavewatch.app.judging.triggers import JUDGE_NODE
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.tables import gpus, nodes
from wavewatch.app.work.queue import schedule
from wavewatch.model.messages import InventoryMessage
from wavewatch.model.topology import Gpu

_GPU_FACTS = ("pci_address", "index", "vendor", "model")
_CONSENTS = {
    "consent": ("--capture", "never"),
    "probe_consent": ("--probe", "never"),
    "allowed_actions": ("--actions", "none"),
}


def store_inventory(context: Context, node_id: int, message: InventoryMessage) -> None:
    consent = message.action_consent
    facts = {
        "scheduler": consent.scheduler if consent else None,
        "allowed_actions": ",".join(consent.allowed[:10]) if consent else None,
        "boot": message.boot,
        "origin": message.origin,
        "consent": message.consent,
        "probe_consent": message.probe_consent,
        "labels": msgspec.json.encode(message.labels),
        "inventory": msgspec.json.encode(message.inventory),
        "inventory_number": nodes.c.inventory_number + 1,
    }
    latest, now = latest_pulses(context).get(node_id), context.now()
    if latest and latest.boot != message.boot and (latest.shares_name() or not latest.is_stale(now)):
        return  # another machine has the name. If this one takes it over, it is asked again
    with context.database.write() as db:
        follow_inventory(context, db, node_id, message)
        before = db.execute(select(*nodes.c["name", *_CONSENTS]).where(nodes.c.id == node_id)).one()
        db.execute(update(nodes).where(nodes.c.id == node_id).values(facts))
        name = before.name
        _audit_consents(db, now, before, facts)
        if _store_gpus(db, node_id, {gpu.identity(name): gpu for gpu in message.inventory.gpus}):
            schedule(db, JUDGE_NODE, str(node_id), now)


def _audit_consents(db: Connection, now: float, before: Row, facts: Mapping[str, object]) -> None:
    """What a node lets the server do to its jobs."""
    changes = [
        f"{flag} from {old} to {new}"
        for column, (flag, nothing) in _CONSENTS.items()
        if (old := before._mapping[column] or nothing) != (new := facts[column] or nothing)
    ]
    if changes and before.consent is not None:
        audit.note(db, now, before.name, "node.consent-changed", f"{before.name}: {', '.join(changes)}")


def _store_gpus(db: Connection, node_id: int, listed: dict[str, Gpu]) -> bool:
    """Whether any is missing. A new card replaces a missing one, at its address or at another."""
    c, addresses = gpus.c, {gpu.pci_address for gpu in listed.values()}
    before = db.execute(select(c.identity, c.pci_address).where(c.node_id == node_id, c.expected)).all()
    gone = [identity for identity, address in before if identity not in listed and address not in addresses]
    missing = gone[: max(len(before) - len(listed), 0)]
    db.execute(
        update(gpus).where(c.node_id == node_id).values(present=False, expected=c.identity.in_(missing))
    )
    rows = [
        {"node_id": node_id, "identity": identity, "present": True, "expected": True}
        | {fact: getattr(gpu, fact) for fact in _GPU_FACTS}
        for identity, gpu in listed.items()
    ]
    if rows:
        new = upsert(db, gpus)
        changes = {column: new.excluded[column] for column in (*_GPU_FACTS, "present", "expected")}
        db.execute(new.on_conflict_do_update(index_elements=["node_id", "identity"], set_=changes), rows)
    return bool(missing)
