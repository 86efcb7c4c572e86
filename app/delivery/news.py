"""Finds who matches an open incident only now: a job was folded, a cause is known, or a channel changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wavewatch.app.core.clock import Clock
from wavewatch.app.delivery.causes import CauseTree, trees_of
from wavewatch.app.delivery.matching import Recipient
from wavewatch.app.delivery.routing import Router, Told
from wavewatch.app.incidents.records import IncidentRecord

# A job that hangs behind a fault gets an incident of its own first, which tells its owner more.
_FAULT_AFTER_S, _FAULT_UNTIL_S = 60, 3600


class News(NamedTuple):
    to: Recipient
    told: Told
    about: list[IncidentRecord]  # a message is sent if `told.under` is the first of them


def untold(
    router: Router, open_incidents: Iterable[IncidentRecord], clock: Clock
) -> Iterator[tuple[CauseTree, News]]:
    for tree in trees_of(open_incidents):
        for news in (*_for_operators(router, tree), *for_owners(router, tree, clock)):
            yield tree, news


def for_owners(router: Router, tree: CauseTree, clock: Clock) -> Iterator[News]:
    if not router.has_owners:
        return
    yield from _once_each(router, tree, tree.jobs, tree.jobs)
    ages = ((each, clock.age(each.worsened_at or each.opened_at)) for each in tree.faults)
    due = [each for each, age_s in ages if _FAULT_AFTER_S <= age_s < _FAULT_UNTIL_S]
    yield from _once_each(router, tree, list(router.for_each_job(due)), tree.faults)


def _once_each(
    router: Router, tree: CauseTree, candidates: list[IncidentRecord], alike: list[IncidentRecord]
) -> Iterator[News]:
    """An owner with 50 jobs behind one fault gets one message."""
    new: dict[Recipient, list[IncidentRecord]] = defaultdict(list)
    for each in filter(tree.concerns_owner, candidates):
        for to in router.owners(tree, each):
            if to not in router.told[each.id]:
                new[to].append(each)
    earlier = {to: told.under for each in alike for to, told in router.told[each.id].items() if told.as_owner}
    for to, about in new.items():
        if router.channels[to.channel].kind == "alertmanager":  # it groups alerts by itself
            yield from (News(to, Told(True, each.id), [each]) for each in about)
        else:
            yield News(to, Told(True, earlier.get(to, about[0].id)), about)


def _for_operators(router: Router, tree: CauseTree) -> Iterator[News]:
    if not tree.paged or any(each.acknowledged_by for each in (tree.root, tree.paged[0])):
        return
    heard = router.told_operators(tree)
    # An option's channel has had every alert, though an earlier release kept no record of that.
    if heard or any(each.fixed for each in router.channels.values()):
        # So a new channel that takes everything is sent only what no operator has had.
        heard |= {Recipient(each.channel) for each in router.routes if each.takes_everything}
    for each in tree.paged:
        state = each.alerting
        if state.muted or each.calm_since is not None or (each.kind == "job" and not state.due):
            continue
        for to in router.operators(tree, each):
            if to not in heard:
                heard.add(to)
                yield News(to, Told(False, each.id), [each])
