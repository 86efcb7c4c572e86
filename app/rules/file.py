"""Keeps the database in step with the rules file. A bad file changes nothing."""

import hashlib
import logging
import tomllib
from pathlib import Path

from pydantic import Field, ValidationError
from sqlalchemy import Connection, delete, insert, select

from wavewatch.app.access import audit
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Invalid
from wavewatch.app.rules.rule_set import MOST_RULES
from wavewatch.app.rules.schemas import NewRule, NewSilence, Strict, first_error
from wavewatch.app.rules.service import packed
from wavewatch.app.rules.tables import rules, rules_file, silences

log = logging.getLogger(__name__)
LARGEST_FILE = 2**20
_AGAIN_S, _WITH_NO_FILE_S = 5, 60
_ACTOR = "the rules file"


class Contents(Strict):
    rule: list[NewRule] = Field(default_factory=list, max_length=MOST_RULES)
    silence: list[NewSilence] = Field(default_factory=list, max_length=MOST_RULES)


def parse(data: bytes) -> Contents:
    if len(data) > LARGEST_FILE:
        raise Invalid("the file is larger than 1 MiB")
    try:
        contents = Contents.model_validate(tomllib.loads(data.decode("utf-8-sig")))
    except ValidationError as error:
        place, message = first_error(error)
        steps = (f" {step + 1}" if isinstance(step, int) else f", {step}" for step in place)
        raise Invalid(f"{''.join(steps)[2:]}: {message}") from None
    except UnicodeDecodeError:
        raise Invalid("the file is not in UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise Invalid(f"this is not TOML: {error}") from None
    for number, silence in enumerate(contents.silence, 1):
        if silence.ends_at is None:
            raise Invalid(f"silence {number}: a file gives ends_at, since a duration would start anew")
    return contents


def follow(context: Context, _key: str) -> float:
    """Compares the contents, since a checkout or a mounted ConfigMap can keep a file's date."""
    now, path = context.now(), context.settings.rules
    with context.database.read() as db:
        known = db.execute(select(rules_file.c.path, rules_file.c.digest)).first()
    if path is None:
        if known:
            with context.database.write() as db:
                db.execute(delete(rules_file))
                _replace(db, now, Contents())
        return now + _WITH_NO_FILE_S
    data, error = _read(path)
    digest = error or hashlib.sha256(data).hexdigest()
    if known is None or tuple(known) != (str(path), digest):
        with context.database.write() as db:
            error = error or _load(db, now, data)
            db.execute(delete(rules_file))
            db.execute(insert(rules_file).values(path=str(path), digest=digest, read_at=now, error=error))
            audit.note(
                db, now, _ACTOR, "rules.refused" if error else "rules.read", f"{path}: {error or digest}"
            )
        if error:
            log.error("%s: %s. The rules stay as they were.", path, error)
    return now + _AGAIN_S


def _read(path: Path) -> tuple[bytes, str | None]:
    try:
        if not path.is_file():
            return b"", "there is no such file"
        with path.open("rb") as file:
            return file.read(LARGEST_FILE + 1), None
    except OSError as error:
        return b"", f"the file cannot be read: {error.strerror}"


def _load(db: Connection, now: float, data: bytes) -> str | None:
    try:
        contents = parse(data)
    except Invalid as error:
        return str(error)
    _replace(db, now, contents)
    return None


def _replace(db: Connection, now: float, contents: Contents) -> None:
    db.execute(delete(rules).where(rules.c.source == "file"))
    db.execute(delete(silences).where(silences.c.source == "file"))
    same = {"source": "file", "created_by": _ACTOR}
    for rule in contents.rule:
        if reason := rule.never_applies():  # refusing it would refuse the whole file
            log.warning("The rule %r has no effect: %s.", rule.name, reason)
        db.execute(insert(rules).values(definition=packed(rule), created_at=now, **same))
    for each in contents.silence:
        span = {"starts_at": each.starts_at or min(now, each.ends_at or now), "ends_at": each.ends_at}
        span["began"] = each.starts_at is None
        values = {"kind": each.kind, "covers": packed(each.match), "comment": each.comment}
        db.execute(insert(silences).values(**same, **span, **values))
