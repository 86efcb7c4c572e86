"""Searches the fleet's index. The text is in lower case, and only the hits in `span` are made."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple
from urllib.parse import quote, urlencode

from wavewatch.app.core.context import Context
from wavewatch.app.core.scope import Scope
from wavewatch.app.dashboard.fleet.digests import Names, NodeFacts
from wavewatch.app.dashboard.fleet.drift import count_values
from wavewatch.app.dashboard.fleet.index import FleetIndex
from wavewatch.app.dashboard.fleet.schemas import Found, Hit, HitKind
from wavewatch.diagnosis.wording import count, listing

# nvidia-smi gives the domain eight digits, and an Xid's line begins with PCI:.
_PCI_ADDRESS = re.compile(r"(?:pci:)?0{0,4}([0-9a-f]{4,8}:[0-9a-f]{2}(?::[0-9a-f.]{0,4})?)")


class Fleet(NamedTuple):
    context: Context
    scope: Scope
    nodes: list[NodeFacts]


def _nodes(fleet: Fleet, text: str, span: slice) -> Found:
    def hit(node: NodeFacts) -> Hit:
        detail = count(len(node.indexes), "GPU")
        if node.differences:
            detail += f"; differs in {listing([each.fact for each in node.differences])}"
        return Hit(kind="node", name=node.name, detail=detail, path=f"/nodes/{node.name}")

    found = [node for node in fleet.nodes if text in node.name.lower()]
    found.sort(key=lambda node: len(node.name) != len(text))
    return Found(len(found), list(map(hit, found[span])))


def _gpus(fleet: Fleet, text: str, span: slice) -> Found:
    address = match[1] if (match := _PCI_ADDRESS.fullmatch(text)) else text

    @cache
    def at_address(addresses: Names) -> list[int]:
        return [at for at, each in enumerate(addresses) if address in each]

    total, hits = 0, []
    for node in fleet.nodes:
        if text not in node.words and address not in node.words:
            continue
        places = at_address(node.addresses)
        if not match and len(places) < len(node.addresses):
            names = enumerate(zip(node.identities, node.serials, strict=True))
            places = [at for at, (one, other) in names if at in places or text in f"{one}\n{other}".lower()]
        if total < span.stop:
            hits += [_gpu(node, at) for at in places[max(span.start - total, 0) : span.stop - total]]
        total += len(places)
    return Found(total, hits)


def _gpu(node: NodeFacts, at: int) -> Hit:
    detail = f"GPU {node.indexes[at]} of {node.name}, at {node.addresses[at]}"
    detail += f", serial number {node.serials[at]}" if node.serials[at] else ""
    identity = node.identities[at]
    return Hit(kind="gpu", name=identity, detail=detail, path=f"/gpus/{quote(identity, '@:')}")


def _pods(fleet: Fleet, text: str, span: slice) -> Found:
    found = {
        (tenant.pod[:200], node.name): None
        for node, _, outline in fleet.context.instance(FleetIndex).pulses(fleet.context, fleet.nodes)
        if outline
        for tenant in outline.tenants
        if tenant.pod and text in tenant.pod.lower() and fleet.scope.sees(tenant)
    }
    hits = [
        Hit(kind="pod", name=pod, detail=f"on {node}", path=f"/nodes/{node}#processes")
        for pod, node in list(found)[span]
    ]
    return Found(len(found), hits)


def _facts(fleet: Fleet, text: str, span: slice) -> Found:
    found = [
        (fact, nodes)
        for fact, nodes in count_values(fleet.nodes).most_common()
        if text in fact.lower() or text in fact.lower().replace("=", " ")
    ]
    hits = [
        Hit(
            kind="fact",
            name=fact,
            detail=f"on {count(nodes, 'node')}",
            path=f"/?{urlencode({'fact': fact})}#gpus",
        )
        for fact, nodes in found[span]
    ]
    return Found(len(found), hits)


FINDERS: dict[HitKind, Callable[[Fleet, str, slice], Found]] = {
    "node": _nodes,
    "gpu": _gpus,
    "pod": _pods,
    "fact": _facts,
}
