"""Hashes passwords with Argon2id, and signs users in by them."""

import threading
import unicodedata

from sqlalchemy import select

from wavewatch.app.access import audit
from wavewatch.app.access.rates import Places
from wavewatch.app.access.service import BROWSER_LIFE_S, start_user_session
from wavewatch.app.access.tables import users
from wavewatch.app.accounts import throttle
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Invalid, NotSignedIn
from wavewatch.app.core.schema import Row

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 1000
_WRONG = "the name or the password is wrong"
_CHECKS = Places(8)
_ONE_AT_A_TIME = threading.Lock()  # a hash takes 64 MiB


def hash_password(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise Invalid(
            f"a password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters", field="password"
        )
    from argon2 import PasswordHasher

    with _ONE_AT_A_TIME:
        return PasswordHasher().hash(_as_bytes(password))


def check_password(context: Context, name: str, password: str, address: str) -> Row:
    """Gives the user. An unknown name takes as long as a wrong password, and gets the same answer."""
    with _CHECKS.take():
        throttle.count_attempt(context, name, address)
        with context.database.read() as db:
            user = db.execute(select(users).where(users.c.name == name)).first()
        right = _matches(user.password_hash if user else None, password)
    with context.database.write() as db:
        if right:
            throttle.record_success(db, name, address)
            return user
        # What was typed as a name may be a password.
        audit.note(db, context.now(), user.name if user else "no user", "sign-in.failed", f"from {address}")
    raise NotSignedIn(_WRONG, field="password")


def sign_in(context: Context, name: str, password: str, address: str) -> str:
    user = check_password(context, name.strip().lower(), password, address)
    unchanged = select(users.c.id).where(users.c.id == user.id, users.c.password_hash == user.password_hash)
    with context.database.write() as db:
        if db.scalar(unchanged.with_for_update()) is None:
            raise NotSignedIn(_WRONG, field="password")
        return start_user_session(
            db, context.now(), user.id, BROWSER_LIFE_S, f"with a password, from {address}"
        )


def are_in_use(context: Context) -> bool:
    with context.database.read() as db:
        return db.scalar(select(users.c.id).where(users.c.password_hash.is_not(None)).limit(1)) is not None


def _matches(stored: str | None, password: str) -> bool:
    from argon2 import PasswordHasher
    from argon2.exceptions import VerificationError

    typed = _as_bytes(password[: LONGEST_PASSWORD + 1])
    with _ONE_AT_A_TIME:
        if stored is None:
            PasswordHasher().hash(typed)
            return False
        try:
            return PasswordHasher().verify(stored, typed)
        except VerificationError:
            return False


def _as_bytes(password: str) -> bytes:
    """Keyboards spell an accented letter in different ways."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
