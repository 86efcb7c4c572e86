"""The little that the fleet's views need of each inventory and pulse."""

import functools
import re
from collections.abc import Hashable
from typing import TypeVar, cast

import msgspec

from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import EVERYONE, Scope
from wavewatch.app.dashboard.fleet.job_keys import JobKey, job_key
from wavewatch.app.nodes.outlines import Outline, Tenant
from wavewatch.app.nodes.service import inventory_of, labels_of
from wavewatch.diagnosis.drift import Difference, Profile, profile_of
from wavewatch.diagnosis.inventory_facts import facts_of, serial_of
from wavewatch.model.common import Origin
from wavewatch.model.owners import Owner, owners_of
from wavewatch.model.topology import Capability, Gpu, Inventory

Names = tuple[str, ...]
_Value = TypeVar("_Value", bound=Hashable)
_first_copy = functools.lru_cache(maxsize=16_384)(lambda value: value)


# There are tens of thousands of these, which the garbage collector would walk through at every request.
class NodeFacts(msgspec.Struct, gc=False):
    """The tuples have an entry for each GPU."""

    id: int
    name: str
    order: str
    origin: Origin | None
    labels: dict[str, str]
    identities: Names
    addresses: Names
    indexes: tuple[int, ...]
    vendors: Names
    models: Names
    detection: Capability
    capture: Capability
    words: str  # what a search looks through
    serials: Names
    profile: Profile
    differences: tuple[Difference, ...] = ()  # from its like; set once all nodes are read


class PulseDigest(msgspec.Struct, gc=False):
    """The tuples have an entry for each GPU, up to `in_use`. Nodes with one outline share it."""

    jobs: tuple[tuple[JobKey, ...], ...]
    users: tuple[Names, ...]
    in_use: tuple[bool, ...]
    owners: frozenset[Owner]
    owners_of_all: frozenset[Owner] = frozenset()  # those who own every process
    job_names: Names = ()
    has_lone: bool = False  # a process that is in no job


def digest_node(row: Row) -> NodeFacts:
    inventory = inventory_of(row) or Inventory()
    gpus = sorted(inventory.gpus, key=lambda gpu: gpu.index)
    identities = tuple(gpu.identity(row.name) for gpu in gpus)
    addresses = _shared(tuple(gpu.pci_address for gpu in gpus))
    serials = tuple(serial_of(gpu) or "" for gpu in gpus)
    capture = _capability("capture", gpus, inventory)
    if row.consent == "never":
        detail, remedy = "the agent runs with --capture never", "Start it with --capture on-request."
        capture = Capability(name="capture", available=False, detail=detail, remedy=remedy)
    return NodeFacts(
        id=row.id,
        name=row.name,
        order=name_order(row.name),
        origin=row.origin,
        labels=labels_of(row.labels),
        identities=identities,
        addresses=addresses,
        indexes=_shared(tuple(gpu.index for gpu in gpus)),
        vendors=_shared(tuple(gpu.vendor for gpu in gpus)),
        models=_shared(tuple((gpu.model or "")[:200] for gpu in gpus)),
        detection=_shared(_capability("hang-detection", gpus, inventory)),
        capture=_shared(capture),
        words=" ".join((*identities, *addresses, *serials)).lower(),
        serials=serials,
        profile=profile_of(facts_of(inventory)),
    )


def digest_pulse(scope: Scope, outline: Outline, addresses: Names) -> PulseDigest:
    whole: PulseDigest | None = outline.derived.get(addresses)
    if whole is None:
        whole = outline.derived[addresses] = _digest(EVERYONE, outline, addresses)
    if scope.owners is None or not scope.owners.isdisjoint(whole.owners_of_all):
        return whole
    if scope.owners.isdisjoint(whole.owners):
        return _anonymous(whole.in_use)
    key = (addresses, own := scope.owners & whole.owners)
    if key not in outline.derived:
        outline.derived[key] = _digest(Scope(own), outline, addresses)
    return cast(PulseDigest, outline.derived[key])


@functools.lru_cache(maxsize=256)
def _anonymous(in_use: tuple[bool, ...]) -> PulseDigest:
    nobody = ((),) * len(in_use)
    return PulseDigest(jobs=nobody, users=nobody, in_use=in_use, owners=frozenset())


def _digest(scope: Scope, outline: Outline, addresses: Names) -> PulseDigest:
    tenants: dict[str, list[Tenant]] = {}
    for address, _, uses in outline.uses:
        tenants.setdefault(address, []).extend(uses)
    seen = set(filter(scope.sees, outline.tenants))
    keys = {each: job_key(each) for each in seen}
    on_cards = [[each for each in tenants.get(address, ()) if each in seen] for address in addresses]
    owners = [owners_of(each) for each in seen]
    anyone = frozenset[Owner]().union(*owners)
    return PulseDigest(
        jobs=_shared(tuple([tuple({keys[each]: None for each in on_card}) for on_card in on_cards])),
        users=_shared(tuple([_names([each.user for each in on_card]) for on_card in on_cards])),
        in_use=_shared(tuple([bool(tenants.get(address)) for address in addresses])),
        owners=_shared(anyone),
        owners_of_all=_shared(anyone.intersection(*owners)),
        job_names=_names([key.name for key in keys.values()]),
        has_lone=any(not key.identity for key in keys.values()),
    )


def name_order(name: str) -> str:
    """Puts gpu-9 before gpu-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)


def _shared(value: _Value) -> _Value:
    """Nodes are much alike, so one copy of a value serves many."""
    return cast(_Value, _first_copy(value))


def _names(names: list[str | None]) -> Names:
    return tuple({name[:200]: None for name in names if name})


def _capability(name: str, gpus: list[Gpu], inventory: Inventory) -> Capability:
    """A node can do what all its GPUs can."""
    if not gpus:
        broken = next((each for each in inventory.capabilities if not each.available), None)
        detail = "the agent has found no GPU" + (f"; {broken.name}: {broken.detail}" if broken else "")
        return Capability(name=name, available=False, detail=detail, remedy=broken.remedy if broken else None)
    unsaid = Capability(name=name, available=False, detail="unknown: the agent does not say")
    return min((gpu.capability(name) or unsaid for gpu in gpus), key=lambda each: each.available)
