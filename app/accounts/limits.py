"""Reads, checks and words the owners to which a user or a token is limited."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Form
from pydantic import Field

from wavewatch.app.core.errors import Invalid
from wavewatch.app.core.roles import Role
from wavewatch.app.core.scope import EVERYONE, Scope
from wavewatch.model.owners import parse_owners

OwnersField = Annotated[
    list[str] | None,
    Field(
        description="Limits a viewer or an operator to these owners' jobs: NAME, user:NAME, account:NAME or "
        "namespace:NAME. Null is everyone's, and an empty list is refused."
    ),
]
# A list, since FastAPI takes an empty text for a field that was not sent.
OwnersInput = Annotated[list[str] | None, Form()]
Ticked = Annotated[bool, Form()]


def scope_from(texts: Sequence[str] | None) -> Scope:
    """Only None is everyone."""
    if texts is None:
        return EVERYONE
    try:
        owners = parse_owners(texts)
    except ValueError as error:
        raise Invalid(str(error), field="owners") from None
    if not owners:
        raise Invalid("the list of owners is empty: name one, or choose everyone's jobs", field="owners")
    return Scope(frozenset(owners))


def scope_from_form(texts: Sequence[str] | None, everyone: bool) -> Scope | None:
    """What is typed counts before the checkbox. None if the form has neither."""
    if everyone and not any(texts or ()):
        return EVERYONE
    return None if texts is None else scope_from(texts)


def check_limit(role: Role, scope: Scope) -> None:
    if scope.limited and role not in ("viewer", "operator"):
        raise Invalid(
            f"an {role} cannot be limited to owners: only a viewer or an operator can", field="owners"
        )


def owner_names(scope: Scope) -> tuple[str, ...] | None:
    return None if scope.owners is None else tuple(map(str, sorted(scope.owners)))


def role_and_limit(role: Role, scope: Scope) -> str:
    return f"with the role {role}" + (f", limited to {_words(scope)}" if scope.limited else "")


def change_of_owners(old: Scope, new: Scope) -> str:
    return f"owners from {_words(old)} to {_words(new)}"


def _words(scope: Scope) -> str:
    names = owner_names(scope)
    return "everyone" if names is None else " ".join(names) or "nobody"
