"""Adds, changes and lists rules and silences."""

from sqlalchemy import Connection, case, delete, insert, select, update

from wavewatch.app.access import audit
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Conflict, Invalid, NotFound
from wavewatch.app.core.listing import Listing, Window, matching, page
from wavewatch.app.core.rows import insert_row
from wavewatch.app.core.schema import Row
from wavewatch.app.rules import removed
from wavewatch.app.rules.rule_set import IN_ORDER, check_room, is_unexpired, rule_of, silence_of
from wavewatch.app.rules.schemas import (
    LONGEST_SILENCE_S,
    Match,
    NewRule,
    NewSilence,
    Rule,
    RulesFile,
    Silence,
    SilenceKind,
    SilenceState,
)
from wavewatch.app.rules.tables import rules, rules_file, silences


def list_rules(context: Context) -> list[Rule]:
    """In the order in which they apply."""
    with context.database.read() as db:
        return [rule_of(row) for row in db.execute(IN_ORDER)]


def get_rule(context: Context, rule_id: int) -> Rule:
    with context.database.read() as db:
        return rule_of(_find(db, "rule", rule_id))


def add_rule(context: Context, actor: str, rule: NewRule) -> Rule:
    _refuse_if_useless(rule)
    now = context.now()
    with context.database.write() as db:
        check_room(db)
        new = insert(rules).values(source="api", definition=packed(rule), created_by=actor, created_at=now)
        row = insert_row(db, new)
        audit.note(db, now, actor, "rule.added", f"rule {row.id}: {row.definition.decode()}")
    return rule_of(row)


def replace_rule(context: Context, actor: str, rule_id: int, rule: NewRule) -> Rule:
    _refuse_if_useless(rule)
    with context.database.write() as db:
        _refuse_the_files(_find(db, "rule", rule_id))
        db.execute(update(rules).where(rules.c.id == rule_id).values(definition=packed(rule)))
        audit.note(db, context.now(), actor, "rule.changed", f"rule {rule_id}: {packed(rule).decode()}")
        return rule_of(_find(db, "rule", rule_id))


def remove_rule(context: Context, actor: str, rule_id: int) -> None:
    with context.database.write() as db:
        _refuse_the_files(row := _find(db, "rule", rule_id))
        if db.execute(delete(rules).where(rules.c.id == rule_id)).rowcount:
            removed.keep(db, context.now(), actor, row)
            audit.note(db, context.now(), actor, "rule.removed", f"rule {rule_id}: {row.definition.decode()}")


def file_status(context: Context) -> RulesFile | None:
    with context.database.read() as db:
        row = db.execute(select(rules_file)).first()
    return None if row is None else RulesFile(path=row.path, read_at=row.read_at, error=row.error)


def list_silences(
    context: Context,
    window: Window,
    expired: bool | None = None,
    state: tuple[SilenceState, ...] = (),
    kind: tuple[SilenceKind, ...] = (),
) -> Listing[Silence]:
    now, query = context.now(), matching(select(silences), (silences.c.kind, kind))
    began = silences.c.began | (silences.c.starts_at <= now)
    if state:
        query = query.where(
            case((~is_unexpired(now), "expired"), (began, "active"), else_="pending").in_(state)
        )
    if expired is not None:
        query = query.where(~is_unexpired(now) if expired else is_unexpired(now))
    with context.database.read() as db:
        return page(db, query, silences.c.id, window, lambda row: silence_of(row, now))


def add_silence(context: Context, actor: str, silence: NewSilence) -> Silence:
    now = context.now()
    starts_at = max(silence.starts_at or now, now)
    span = checked_span(starts_at, silence.ends_at or starts_at + (silence.duration_s or 0))
    with context.database.write() as db:
        return store_silence(db, now, actor, silence.kind, silence.match, silence.comment, span)


def checked_span(starts_at: float, ends_at: float) -> tuple[float, float]:
    if not starts_at < ends_at <= starts_at + LONGEST_SILENCE_S:
        raise Invalid("a silence ends in the future, and lasts a year at most")
    return starts_at, ends_at


def store_silence(
    db: Connection,
    now: float,
    actor: str,
    kind: SilenceKind,
    match: Match,
    comment: str,
    span: tuple[float, float],
) -> Silence:
    new = insert(silences).values(source="api", kind=kind, covers=packed(match), comment=comment)
    row = insert_row(
        db, new.values(starts_at=span[0], ends_at=span[1], began=span[0] <= now, created_by=actor)
    )
    audit.note(db, now, actor, "silence.added", f"{kind} {row.id} of {match.text}: {comment}")
    return silence_of(row, now)


def end_silence(context: Context, actor: str, silence_id: int) -> Silence:
    with context.database.write() as db:
        return end_now(db, context.now(), actor, silence_id)


def end_now(db: Connection, now: float, actor: str, silence_id: int) -> Silence:
    """The record stays."""
    _refuse_the_files(row := _find(db, "silence", silence_id))
    if row.ends_at > now and not row.ended:
        ended = {"starts_at": min(row.starts_at, now), "ends_at": now, "ended": True}
        db.execute(update(silences).where(silences.c.id == silence_id).values(ended))
        audit.note(db, now, actor, "silence.ended", f"{row.kind} {silence_id}")
    return silence_of(_find(db, "silence", silence_id), now)


def packed(value: NewRule | Match) -> bytes:
    return value.model_dump_json(exclude_defaults=True).encode()


def _find(db: Connection, what: str, number: int) -> Row:
    table = rules if what == "rule" else silences
    row = db.execute(select(table).where(table.c.id == number)).first()
    if row is None:
        raise NotFound(f"there is no {what} {number}")
    return row


def _refuse_if_useless(rule: NewRule) -> None:
    if reason := rule.never_applies():
        name, _, why = reason.partition(" ")
        raise Invalid(reason, field=name, in_form=f"this {why}")


def _refuse_the_files(row: Row) -> None:
    if row.source == "file":
        raise Conflict("this comes from the rules file: change it there")
