"""Puts a scrape together."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Invalid
from wavewatch.app.core.scope import Scope
from wavewatch.app.metrics import action_series, dcgm, fleet, incident_series, node_series, server_series
from wavewatch.app.metrics.exposition import Family, write

Part = Literal["server", "nodes"]


def scrape(
    context: Context, scope: Scope, only: Part | None = None, selectors: Sequence[str] = ()
) -> Iterator[bytes]:
    """Reads all before it returns, so that a failure is an error and never half a page."""
    wanted = _parse(selectors)
    if wanted and only == "server":
        raise Invalid("`label` chooses nodes, and `only=server` leaves them out")
    parts: list[Iterable[Family]] = []
    if only != "nodes" and not wanted:  # else each share of a split scrape would repeat them
        parts.append([] if scope.limited else server_series.families(context))
        parts.append(incident_series.families(context, scope))
        parts.append([] if scope.limited else action_series.families(context))
    if only != "server":
        gathered = fleet.gather(context, scope, wanted)
        parts.append(node_series.families(gathered))
        if context.settings.dcgm_names:
            parts.append(dcgm.families(gathered, dcgm.recent_xids(context)))
    return write(itertools.chain.from_iterable(parts))


def _parse(selectors: Sequence[str]) -> dict[str, set[str]]:
    wanted: dict[str, set[str]] = {}
    for selector in selectors:
        name, equals, value = selector.partition("=")
        if not (name and equals):
            raise Invalid("a label is given as NAME=VALUE")
        wanted.setdefault(name, set()).add(value)
    return wanted
