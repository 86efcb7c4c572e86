"""Makes and checks tokens."""

import hashlib
import secrets
from typing import Literal

from sqlalchemy import Connection, delete, insert, select

from wavewatch.app.access.tables import tokens
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotSignedIn
from wavewatch.model.common import record

Role = Literal["viewer", "operator", "admin", "agent", "node"]
Kind = Literal["api", "node", "link", "browser"]
PEOPLE: tuple[Role, ...] = ("viewer", "operator", "admin")  # each may do what the ones before may
LINK_LIFE_S = 86_400
BROWSER_LIFE_S = 30 * 86_400


@record
class Caller:
    token_id: int
    kind: Kind
    role: Role
    name: str
    node_id: int | None
    expires_at: float | None

    def may(self, role: Role) -> bool:
        if role in PEOPLE and self.role in PEOPLE:
            return PEOPLE.index(self.role) >= PEOPLE.index(role)
        return self.role == role


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def create_token(
    db: Connection,
    now: float,
    role: Role,
    name: str,
    kind: Kind = "api",
    life_s: float | None = None,
    node_id: int | None = None,
    parent_id: int | None = None,
) -> str:
    token = "ww_" + secrets.token_urlsafe(32)
    db.execute(
        insert(tokens).values(
            digest=digest(token),
            kind=kind,
            role=role,
            name=name,
            node_id=node_id,
            parent_id=parent_id,
            created_at=now,
            expires_at=None if life_s is None else now + life_s,
        )
    )
    return token


def identify(context: Context, token: str, kinds: tuple[Kind, ...]) -> Caller:
    with context.database.read() as db:
        row = db.execute(
            select(tokens).where(tokens.c.digest == digest(token), tokens.c.kind.in_(kinds))
        ).first()
    if row is None or (row.expires_at is not None and row.expires_at <= context.now()):
        raise NotSignedIn("the token is unknown, or has expired")
    return Caller(
        token_id=row.id,
        kind=row.kind,
        role=row.role,
        name=row.name,
        node_id=row.node_id,
        expires_at=row.expires_at,
    )


def sign_in_link(context: Context) -> str:
    """Signs one browser in as an admin, once. It replaces the links made before it."""
    with context.database.write() as db:
        db.execute(delete(tokens).where(tokens.c.kind == "link"))
        code = create_token(db, context.now(), "admin", "admin", "link", LINK_LIFE_S)
    return f"{context.settings.public_url}/sign-in?code={code}"


def start_browser_session(context: Context, token: str) -> str:
    caller, now = identify(context, token, ("api", "link")), context.now()
    if not caller.may("viewer"):
        raise NotSignedIn("an agent's token cannot sign in")
    with context.database.write() as db:
        if caller.kind == "link":
            if not db.execute(delete(tokens).where(tokens.c.id == caller.token_id)).rowcount:
                raise NotSignedIn("the link has been used")
            return create_token(db, now, caller.role, caller.name, "browser", BROWSER_LIFE_S)
        life_s = min(BROWSER_LIFE_S, (caller.expires_at or float("inf")) - now)
        return create_token(db, now, caller.role, caller.name, "browser", life_s, parent_id=caller.token_id)


def end_browser_session(context: Context, caller: Caller) -> None:
    with context.database.write() as db:
        db.execute(delete(tokens).where(tokens.c.id == caller.token_id, tokens.c.kind == "browser"))
