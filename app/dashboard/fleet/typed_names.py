"""Which names a person means by what they have typed or pasted into a filter."""

from collections.abc import Iterable
from typing import TypeVar

from wavewatch.app.dashboard.fleet.job_keys import JobKey

_Name = TypeVar("_Name", bound=str | JobKey)


def _loosely(text: str) -> str:
    return " ".join(text.split()).casefold()


def meant(names: Iterable[_Name], wanted: str) -> list[_Name]:
    """Case and spaces count only where a name fits exactly. A list cuts a long name with an ellipsis."""
    texts = {name: name if isinstance(name, str) else name.name for name in names if name}
    loose, is_cut = _loosely(wanted.removesuffix("…")), wanted.endswith("…")
    return (
        [name for name, text in texts.items() if text == wanted]
        or [name for name, text in texts.items() if _loosely(text)[: len(loose) if is_cut else None] == loose]
        # A process in no job also goes by its program alone.
        or [
            name
            for name in texts
            if isinstance(name, JobKey)
            and not name.identity
            and _loosely(name.name.rpartition(" ")[0]) == loose
        ]
    )
