"""Adds, changes and removes users. A change holds from their next request on."""

import re
from typing import Literal

from sqlalchemy import Connection, delete, select, update

from wavewatch.app.access import audit
from wavewatch.app.access.service import BROWSER_LIFE_S, start_user_session, withdraw_links
from wavewatch.app.access.tables import tokens, users
from wavewatch.app.accounts.limits import check_limit, owner_names, role_and_limit
from wavewatch.app.accounts.passwords import check_password, hash_password
from wavewatch.app.accounts.user_rows import delete_user, set_rights
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Conflict, Forbidden, Invalid, NotFound, NotSignedIn
from wavewatch.app.core.listing import Listing, Window, matching, page
from wavewatch.app.core.roles import Caller, PersonRole
from wavewatch.app.core.rows import insert_if_new, row_by_id
from wavewatch.app.core.schema import Row
from wavewatch.app.core.scope import EVERYONE, Scope, stored_owners, stored_scope
from wavewatch.model.common import record

_NAME = re.compile(r"[a-z0-9][a-z0-9._@+-]{0,63}")


@record
class User:
    name: str
    role: PersonRole
    owners: tuple[str, ...] | None  # whose jobs they see; None is everyone's
    signs_in_with: Literal["password", "sso"]
    created_at: float
    signed_in_at: float | None


def list_users(context: Context, window: Window, role: tuple[PersonRole, ...] = ()) -> Listing[User]:
    query = matching(select(users), (users.c.role, role))
    with context.database.read() as db:
        return page(db, query, users.c.id, window, _user, newest_first=False)


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid(
            "a name has up to 64 small letters, digits and . _ @ + -, and starts with a letter or digit",
            field="name",
        )


def add_user(
    context: Context, actor: str, name: str, role: PersonRole, password: str, scope: Scope = EVERYONE
) -> User:
    check_name(name)
    check_limit(role, scope)
    values = {
        "name": name,
        "role": role,
        "owners": stored_owners(scope.owners),
        "password_hash": hash_password(password),
        "created_at": context.now(),
    }
    with context.database.write() as db:
        user_id = insert_if_new(db, users, values)
        if user_id is None:
            raise Conflict(f"there is a user {name} already", field="name")
        if role == "admin":
            withdraw_links(db)
        audit.note(db, context.now(), actor, "user.added", f"{name}, {role_and_limit(role, scope)}")
        return _user(row_by_id(db, users, user_id))


def change_user(
    context: Context,
    actor: str,
    name: str,
    role: PersonRole | None = None,
    password: str | None = None,
    caller: Caller | None = None,
    scope: Scope | None = None,
) -> User:
    """What is None stays. A new password ends all of the user's sessions but the caller's."""
    now, hashed = context.now(), None if password is None else hash_password(password)
    with context.database.write() as db:
        user = _find(db, name)
        if user.subject is not None:
            raise Conflict(f"{name} gets their role, owners and password from the provider of single sign-on")
        if role and role != user.role:
            _refuse_own(caller, user)
        if role or scope:
            set_rights(db, now, actor, user, role or user.role, scope or stored_scope(user.owners))
        if hashed:
            db.execute(update(users).where(users.c.id == user.id).values(password_hash=hashed))
            sessions = delete(tokens).where(tokens.c.user_id == user.id, tokens.c.kind == "browser")
            db.execute(sessions.where(tokens.c.id != (caller.token_id if caller else 0)))
            audit.note(db, now, actor, "user.changed", f"{name} has a new password")
        return _user(_find(db, name))


def remove_user(context: Context, actor: str, name: str, caller: Caller | None = None) -> None:
    with context.database.write() as db:
        user = _find(db, name)
        _refuse_own(caller, user)
        delete_user(db, context.now(), actor, user)


def own_account(context: Context, caller: Caller) -> User | None:
    """None for a caller with a token or the printed link."""
    with context.database.read() as db:
        row = db.execute(select(users).where(users.c.id == caller.user_id)).first()
    return _user(row) if row else None


def make_own_account(context: Context, caller: Caller, name: str, password: str, address: str) -> str:
    """Trades the printed link's session for a new admin's, and gives that."""
    if not caller.by_link:
        raise Conflict("only a browser that signed in by the printed link can make its own account")
    add_user(context, caller.name, name, "admin", password)
    with context.database.write() as db:
        db.execute(delete(tokens).where(tokens.c.id == caller.token_id))
        how = f"with a new account, from {address}"
        return start_user_session(db, context.now(), _find(db, name).id, BROWSER_LIFE_S, how)


def change_own_password(context: Context, caller: Caller, present: str, new: str, address: str) -> None:
    if caller.user_id is None:
        raise Conflict("you are signed in with a token, which has no password")
    try:
        check_password(context, caller.name, present, address)
    except NotSignedIn:
        raise Forbidden("the current password is wrong", field="present") from None
    change_user(context, caller.name, caller.name, password=new, caller=caller)


def _refuse_own(caller: Caller | None, user: Row) -> None:
    if caller and caller.user_id == user.id:
        raise Conflict("only another admin can remove you, or change your role")


def _find(db: Connection, name: str) -> Row:
    row = db.execute(select(users).where(users.c.name == name).with_for_update()).first()
    if row is None:
        raise NotFound(f"there is no user {name[:100]}")
    return row


def _user(row: Row) -> User:
    return User(
        name=row.name,
        role=row.role,
        owners=owner_names(stored_scope(row.owners)),
        signs_in_with="password" if row.subject is None else "sso",
        created_at=row.created_at,
        signed_in_at=row.signed_in_at,
    )
