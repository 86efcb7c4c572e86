"""Manages tokens. Each is shown once, when it is made."""

from dataclasses import replace
from typing import Any, Literal

from sqlalchemy import Connection, delete, or_, select, update

from wavewatch.app.access import audit
from wavewatch.app.access.rights import TOKENS_WITH_RIGHTS, rights_of
from wavewatch.app.access.service import create_token, digest, has_expired
from wavewatch.app.access.tables import tokens
from wavewatch.app.accounts.limits import change_of_owners, check_limit, owner_names, role_and_limit
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Conflict, Invalid, NotFound
from wavewatch.app.core.filters import utc
from wavewatch.app.core.listing import Listing, Window, matching, page
from wavewatch.app.core.roles import Caller, Role
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import EVERYONE, Scope, stored_owners, stored_scope
from wavewatch.app.nodes.pulse_cache import latest_pulses
from wavewatch.app.nodes.service import find_node
from wavewatch.model.common import record

Listed = Literal["api", "node", "browser"]
Issued = Literal["viewer", "operator", "admin", "agent"]
DAY_S = 86_400
LONGEST_LIFE_DAYS = 36_500
LONGEST_NAME = 100
_NOUNS = {"api": "token", "node": "credential", "browser": "session"}


@record
class Token:
    id: int
    kind: Listed  # made by a person, a node's own credential, or a browser's session
    name: str
    role: Role
    owners: tuple[str, ...] | None  # whose jobs it sees; None is everyone's
    created_by: str | None
    created_at: float
    expires_at: float | None
    used_at: float | None  # to the minute; for a node's credential, its latest pulse


@record
class IssuedToken(Token):
    token: str  # in no other reply


def list_tokens(context: Context, window: Window, kind: Listed, name: str | None = None) -> Listing[Token]:
    c = tokens.c
    query = matching(TOKENS_WITH_RIGHTS, (c.kind, kind), (c.name, name))
    query = query.where(or_(c.expires_at.is_(None), c.expires_at > context.now()))
    pulses = latest_pulses(context).everything() if kind == "node" else {}

    def listed(row: Row) -> Token:
        token, pulse = Token(**_fields(row)), pulses.get(row.node_id)
        return replace(token, used_at=pulse.at) if pulse and pulse.at >= row.created_at else token

    with context.database.read() as db:
        return page(db, query, c.id, window, listed)


def issue(
    context: Context,
    actor: str,
    role: Issued,
    name: str,
    life_s: float | None,
    scope: Scope = EVERYONE,
    caller: Caller | None = None,
) -> IssuedToken:
    """It never has more rights than the user behind `caller`. An agent's is exempt: it reads nothing."""
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise Invalid(f"a token's name is one line of 1 to {LONGEST_NAME} characters", field="name")
    check_limit(role, scope)
    now, owners = context.now(), stored_owners(scope.owners)
    with context.database.write() as db:
        maker = _find(db, now, caller.token_id).person_id if caller and role != "agent" else None
        token = create_token(
            db, now, role, name, life_s=life_s, user_id=maker, created_by=actor, owners=owners
        )
        row = db.execute(TOKENS_WITH_RIGHTS.where(tokens.c.digest == digest(token))).one()
        until = "" if life_s is None else f", until {_expiry(row.expires_at)}"
        audit.note(db, now, actor, "token.created", f"{_label(row)}, {role_and_limit(role, scope)}{until}")
    return IssuedToken(**_fields(row), token=token)


def made_by(context: Context, actor: str, token: str) -> IssuedToken | None:
    its = TOKENS_WITH_RIGHTS.where(tokens.c.digest == digest(token), tokens.c.created_by == actor)
    with context.database.read() as db:
        row = db.execute(its).first()
    return IssuedToken(**_fields(row), token=token) if row else None


def change(
    context: Context,
    actor: str,
    token_id: int,
    life_s: float | Literal["same"] | None = "same",
    scope: Scope | None = None,
    caller: Caller | None = None,
) -> Token:
    """A life of None has no end. With no `scope`, its owners stay."""
    now = context.now()
    with context.database.write() as db:
        row = _find(db, now, token_id, caller)
        if row.kind != "api":
            raise Conflict(f"a {_NOUNS[row.kind]} can only be revoked")
        changes = []
        if scope is not None and scope != (old := stored_scope(row.owners)):
            check_limit(row.role, scope)
            db.execute(
                update(tokens).where(tokens.c.id == token_id).values(owners=stored_owners(scope.owners))
            )
            changes.append(change_of_owners(old, scope))
        if life_s != "same":
            ends_at = None if life_s is None else now + life_s
            _set_expiry(db, token_id, ends_at)
            changes.append(f"expiry from {_expiry(row.expires_at)} to {_expiry(ends_at)}")
        for each in changes:
            audit.note(db, now, actor, "token.changed", f"{_label(row)}, its {each}")
        return Token(**_fields(db.execute(TOKENS_WITH_RIGHTS.where(tokens.c.id == token_id)).one()))


def revoke(context: Context, actor: str, token_id: int, caller: Caller | None = None) -> None:
    """The sessions that began with it go too, by their foreign key."""
    with context.database.write() as db:
        row = _find(db, context.now(), token_id, caller)
        db.execute(delete(tokens).where(tokens.c.id == token_id))
        audit.note(db, context.now(), actor, "token.revoked", _label(row))


def revoke_credential(context: Context, actor: str, node_name: str) -> None:
    with context.database.read() as db:
        token_id = db.scalar(select(tokens.c.id).where(tokens.c.node_id == find_node(db, node_name).id))
    if token_id is None:
        raise NotFound(f"node {node_name} has no credential")
    revoke(context, actor, token_id)


def _set_expiry(db: Connection, token_id: int, ends_at: float | None) -> None:
    """The sessions that began with the token end no later than it does."""
    setting = update(tokens).values(expires_at=ends_at)
    db.execute(setting.where(tokens.c.id == token_id))
    if ends_at is not None:
        db.execute(setting.where(tokens.c.parent_id == token_id, tokens.c.expires_at > ends_at))


def _find(db: Connection, now: float, token_id: int, caller: Caller | None = None) -> Row:
    query = TOKENS_WITH_RIGHTS.where(tokens.c.id == token_id, tokens.c.kind != "link")
    row = db.execute(query.with_for_update(of=tokens)).first()
    if row is None or has_expired(row, now):
        raise NotFound(f"there is no token {token_id}")
    if caller and caller.kind == "api" and caller.token_id == token_id:
        raise Conflict("a token cannot change or revoke itself: use another")
    return row


def _label(row: Row) -> str:
    return f"{_NOUNS[row.kind]} {row.id} ({row.name})"


def _expiry(at: float | None) -> str:
    return "never" if at is None else utc(at)


def _fields(row: Row) -> dict[str, Any]:
    plain = ("id", "kind", "name", "created_by", "created_at", "expires_at", "used_at")
    role, scope = rights_of(row)
    return {name: row._mapping[name] for name in plain} | {"role": role, "owners": owner_names(scope)}
