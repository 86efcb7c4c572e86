"""The rules and silences in force, and what they make of one job or node."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Double, bindparam, case, func, select

from wavewatch.app.core.errors import Conflict
from wavewatch.app.core.schema import Row
from wavewatch.app.rules.schemas import Effects, Match, Rule, Silence
from wavewatch.app.rules.tables import rules, silences
from wavewatch.diagnosis.timings import Timings
from wavewatch.model.limits import Limit, parse_limit

MOST_RULES = 1000
_TIMINGS = {each.name for each in fields(Timings)} - {"limits"}
# An operator's rules go before the file's: the API's newest first, then the file's in order.
IN_ORDER = select(rules).order_by(
    rules.c.source, case((rules.c.source == "api", -rules.c.id), else_=rules.c.id)
)


class MatchTarget(NamedTuple):
    nodes: Mapping[str, Mapping[str, str]]  # each with its labels
    job: str | None = None
    job_id: int | None = None
    user: str | None = None
    workload: str | None = None
    kernels: frozenset[str] = frozenset()


class EffectiveRule(NamedTuple):
    effects: Effects
    timings: Timings
    rules: tuple[str, ...]  # the names of those that have a say


class RuleSet(NamedTuple):
    rules: Sequence[Rule]
    silences: Sequence[Silence]  # the active ones
    defaults: Timings

    def effective(self, target: MatchTarget) -> EffectiveRule:
        """A rule fits a job if it fits any of the job's nodes."""
        chosen: dict[str, object] = {}
        names, limits = [], dict[tuple[str, str], Limit]()
        for rule in self.rules:
            if (rule.limits or rule.effects.keys() - chosen.keys()) and any(_nodes_fit(rule.match, target)):
                limits = {each[:2]: each for each in map(parse_limit, rule.limits or ())} | limits
                chosen = rule.effects | chosen
                names.append(rule.name)
        effects = Effects.model_validate(chosen)
        own: dict[str, Any] = {name: getattr(effects, name) for name in _TIMINGS & chosen.keys()}
        timings = replace(self.defaults, limits=tuple(limits.values()), **own)
        if effects.page_after_s is not None:
            after_s = effects.page_after_s
            timings = replace(timings, stuck_page_after_s=after_s, blocked_page_after_s=after_s)
        return EffectiveRule(effects, timings, tuple(names))

    def silence(self, target: MatchTarget, blamed_node: str | None = None) -> Silence | None:
        """Silencing one node must not hide the hang of a large job whose cause lies elsewhere."""
        if blamed_node in target.nodes and blamed_node is not None:
            target = target._replace(nodes={blamed_node: target.nodes[blamed_node]})
        return _covering(self._silences(False), target)

    def meant_to_wait(self, target: MatchTarget) -> bool:
        return _covering(self._silences(True), target) is not None

    def lowest_thresholds(self) -> Timings:
        """The lowest thresholds for opening an incident that any rule has."""
        lowest: dict[str, Any] = {
            name: min(getattr(each, name) or float("inf") for each in (self.defaults, *self.rules))
            for name in ("suspect_after_s", "idle_after_s")
        }
        return replace(self.defaults, **lowest)

    def _silences(self, of_waiting: bool) -> list[Silence]:
        return [each for each in self.silences if (each.kind == "meant-to-wait") == of_waiting]


def is_unexpired(now: float | ColumnElement[float]) -> ColumnElement[bool]:
    return (silences.c.ends_at > now) & ~silences.c.ended


_NOW = bindparam("now", type_=Double[float]())
_HAS_BEGUN = silences.c.began | (silences.c.starts_at <= _NOW)
_ACTIVE = select(silences).where(is_unexpired(_NOW), _HAS_BEGUN).order_by(silences.c.id)


def load_rules(db: Connection, now: float, defaults: Timings) -> RuleSet:
    return RuleSet(
        [rule_of(row) for row in db.execute(IN_ORDER)],
        [silence_of(row, now) for row in db.execute(_ACTIVE, {"now": now})],
        defaults,
    )


def check_room(db: Connection) -> None:
    if (db.scalar(select(func.count()).where(rules.c.source == "api")) or 0) >= MOST_RULES:
        raise Conflict(f"there are {MOST_RULES} rules already")


def rule_of(row: Row) -> Rule:
    return _rule(row.id, row.source, row.created_by, row.created_at, row.definition)


@functools.lru_cache(maxsize=2048)
def _rule(rule_id: int, source: str, created_by: str, created_at: float, definition: bytes) -> Rule:
    known = {"id": rule_id, "source": source, "created_by": created_by, "created_at": created_at}
    return Rule.model_validate(msgspec.json.decode(definition) | known)


def silence_of(row: Row, now: float) -> Silence:
    columns = dict(row._mapping)
    began, ended = columns.pop("began") or row.starts_at <= now, columns.pop("ended") or row.ends_at <= now
    state = "expired" if ended else "active" if began else "pending"
    match = msgspec.json.decode(columns.pop("covers"))
    return Silence.model_validate(columns | {"match": match, "state": state})


def _covering(candidates: Sequence[Silence], target: MatchTarget) -> Silence | None:
    """Each node must be covered, but not all by the same silence."""
    left, first = dict(target.nodes), None
    for silence in candidates:
        exact = silence.match.node if silence.kind == "maintenance" else None  # a fleet can have thousands
        some = left if exact is None else {exact: left[exact]} if exact in left else {}
        fitting = zip(list(some), _nodes_fit(silence.match, target._replace(nodes=some)), strict=False)
        for node in [node for node, fits in fitting if fits]:
            del left[node]
            first = first or silence
    return None if left else first


def _fits(pattern: str | None, value: str | None) -> bool:
    # A name such as train[3] is no pattern for itself.
    return pattern is None or (value is not None and (value == pattern or fnmatchcase(value, pattern)))


def _nodes_fit(match: Match, target: MatchTarget) -> list[bool]:
    job_fits = (
        _fits(match.job, target.job)
        and _fits(match.user, target.user)
        and match.workload in (None, target.workload)
        and match.job_id in (None, target.job_id)
        and (match.kernel is None or any(_fits(match.kernel, kernel) for kernel in target.kernels))
    )
    if not job_fits or not target.nodes:
        return [False]
    return [
        _fits(match.node, node)
        and all(_fits(value, labels.get(name)) for name, value in match.labels.items())
        for node, labels in target.nodes.items()
    ]
