"""Whose jobs a read may return. Every read of jobs' data takes one, with no default.

A `scoped.py` in `nodes/`, `captures/` and `incidents/` says what a limited caller sees of shared records.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, FromClause, column, false, or_, table, true

from wavewatch.model.owners import OWNER_KINDS, Owned, Owner, owners_of, parse_owners

# For the folders below jobs/ and incidents/, which may not import those tables.
OWNED_JOBS = table("jobs", *map(column, ("id", "name", *OWNER_KINDS)))
OWNED_INCIDENTS = table("incidents", *map(column, ("id", "kind", *OWNER_KINDS)))


class Scope(NamedTuple):
    owners: frozenset[Owner] | None  # None is everyone, and an empty set is nobody

    @property
    def limited(self) -> bool:
        return self.owners is not None

    def sees(self, owned: Owned | None) -> bool:
        """What has no owner is seen only by those who see everything."""
        return self.owners is None or (owned is not None and not self.owners.isdisjoint(owners_of(owned)))

    def holds(self, owned: FromClause) -> ColumnElement[bool]:
        """`sees` in SQL, for a table with the columns user, account and namespace."""
        if self.owners is None:
            return true()
        names = {kind: sorted(each.name for each in self.owners if each.kind == kind) for kind in OWNER_KINDS}
        return or_(false(), *(owned.c[kind].in_(names[kind]) for kind in OWNER_KINDS if names[kind]))


EVERYONE = Scope(None)


def stored_scope(text: str | None) -> Scope:
    """From the column `owners` of a user or a token."""
    return EVERYONE if text is None else Scope(frozenset(parse_owners([text])))


def stored_owners(owners: Iterable[Owner] | None) -> str | None:
    return None if owners is None else " ".join(map(str, sorted(owners)))
