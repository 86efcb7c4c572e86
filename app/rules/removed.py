"""Keeps the rules that were removed lately, and restores one."""

from sqlalchemy import Connection, delete, func, insert, select

from wavewatch.app.access import audit
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotFound
from wavewatch.app.core.rows import delete_rows, insert_id, insert_if_new
from wavewatch.app.core.schema import Row
from wavewatch.app.rules.rule_set import check_room, rule_of
from wavewatch.app.rules.schemas import NewRule, Rule
from wavewatch.app.rules.tables import removed_rules, rules
from wavewatch.model.common import record

KEPT_S = 30 * 86_400
_MOST_SHOWN = 50
_COPIED = ("definition", "created_by", "created_at")
_c = removed_rules.c


@record
class RemovedRule:
    id: int  # of the removal
    rule: NewRule
    removed_by: str
    removed_at: float


def keep(db: Connection, now: float, actor: str, rule: Row) -> None:
    db.execute(delete(removed_rules).where(_c.removed_at <= now - KEPT_S))
    values = {name: rule._mapping[name] for name in _COPIED}
    db.execute(insert(removed_rules).values(rule_id=rule.id, removed_by=actor, removed_at=now, **values))


def list_removed(context: Context) -> list[RemovedRule]:
    """Newest first."""
    recent = select(removed_rules).where(_c.removed_at > context.now() - KEPT_S)
    with context.database.read() as db:
        return [
            RemovedRule(
                id=row.id,
                rule=NewRule.model_validate_json(row.definition),
                removed_by=row.removed_by,
                removed_at=row.removed_at,
            )
            for row in db.execute(recent.order_by(_c.id.desc()).limit(_MOST_SHOWN))
        ]


def removal_of(context: Context, rule_id: int) -> int:
    """The id of that rule's last removal."""
    with context.database.read() as db:
        removal_id: int | None = db.scalar(select(func.max(_c.id)).where(_c.rule_id == rule_id))
    if removal_id is None:
        raise NotFound(f"there is no removed rule {rule_id}")
    return removal_id


def restore(context: Context, actor: str, removal_id: int) -> Rule:
    """It gets its id back, and with that its place in the order."""
    with context.database.write() as db:
        check_room(db)
        kept = delete(removed_rules).where(_c.id == removal_id, _c.removed_at > context.now() - KEPT_S)
        found = delete_rows(db, kept, *_c["rule_id", *_COPIED])
        if not found:
            raise NotFound("this rule has been restored already, or is no longer kept")
        (row,) = found
        values = {name: row._mapping[name] for name in _COPIED} | {"source": "api"}
        # After `db copy`, a newer rule can have that id.
        rule_id = insert_if_new(db, rules, values | {"id": row.rule_id}) or insert_id(
            db, insert(rules), values
        )
        audit.note(db, context.now(), actor, "rule.restored", f"rule {rule_id}: {row.definition.decode()}")
        return rule_of(db.execute(select(rules).where(rules.c.id == rule_id)).one())
