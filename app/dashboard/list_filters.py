"""The filters of the lists of incidents and of captures."""

import re
from typing import Annotated, TypeVar

from pydantic import BeforeValidator, Field
from sqlalchemy import ColumnElement, and_, false, or_, select, true

from wavewatch.app.captures.tables import captures
from wavewatch.app.captures.uploads import found_by
from wavewatch.app.core.context import Context
from wavewatch.app.core.scope import OWNED_JOBS, Scope
from wavewatch.app.incidents.tables import incidents
from wavewatch.app.nodes.tables import nodes

_MOST_WORDS = 8
_Value = TypeVar("_Value")
_BLANK_IS_NONE = BeforeValidator(
    lambda value: value or None
)  # a form also sends the filters that are not set
Blank = Annotated[_Value | None, _BLANK_IS_NONE]
Hours = Blank[Annotated[int, Field(ge=1, le=100_000)]]


def since(context: Context, hours: int | None) -> float | None:
    return None if hours is None else context.now() - hours * 3600


def number_in(text: str, noun: str) -> re.Match[str] | None:
    """As in 7, #7 or incident 7. The groups are what stands before the number, and the number."""
    return re.fullmatch(rf"((?:{noun}\s*)?#?)([0-9]{{1,18}})", text.strip(), re.IGNORECASE)


def incidents_with(scope: Scope, text: str) -> ColumnElement[bool]:
    """Each word is a part of its job, user, node or sentence. A number is its own, or its job's name."""
    c, own = incidents.c, scope.holds(incidents)  # a node's incident can name another owner's job
    if number := number_in(text, "incident"):
        return (c.id == int(number[2])) | (false() if number[1] else own & (c.job_name == number[2]))
    found = (_has(word, c.node) | (own & _has(word, c.job_name, c.user, c.summary)) for word in _words(text))
    return and_(true(), *found)


def captures_with(scope: Scope, text: str) -> ColumnElement[bool]:
    """Likewise for its job, user, node, kernel or sentence; and what finds an upload."""
    c, jobs, text = captures.c, OWNED_JOBS.c, text.strip()

    def of_jobs(condition: ColumnElement[bool]) -> ColumnElement[bool]:
        return c.job_id.in_(select(jobs.id).where(condition, scope.holds(OWNED_JOBS)))

    if not text:
        return true()
    if number := number_in(text, "capture"):
        others = false() if number[1] else of_jobs(jobs.name == number[2]) | found_by(scope, text)
        return (c.id == int(number[2])) | others
    found = (
        _has(word, nodes.c.name, c.kernels, c.summary, c.failure) | of_jobs(_has(word, jobs.name, jobs.user))
        for word in _words(text)
    )
    return and_(true(), *found) | found_by(scope, text)


def _words(text: str) -> list[str]:
    return text.split()[:_MOST_WORDS]


def _has(word: str, *columns: ColumnElement[str]) -> ColumnElement[bool]:
    return or_(*(column.icontains(word, autoescape=True) for column in columns))
