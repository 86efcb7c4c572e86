"""Lets viewers share what is expensive to make. The more it costs, the longer it is used."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from wavewatch.app.core.context import Context

log = logging.getLogger(__name__)

_Value = TypeVar("_Value")
_LIFE_PER_BUSY_S = 150  # so one view takes under 1% of a core
_SHORTEST_LIFE_S, _LONGEST_LIFE_S = 4, 60
_SHOWN_WHILE_REMADE_S = 30
_MOST_VIEWS = 32
_AFTER_THE_ANSWER_S = 0.1
_Make = Callable[[], Any]
_Life = Callable[[Any], float]
_Turn = AbstractContextManager[object]
_NO_TURN = nullcontext()


class Made(NamedTuple, Generic[_Value]):
    value: _Value
    at: float
    life_s: float
    sign: Hashable

    def is_fresh(self, now: float, more_s: float = 0) -> bool:
        return 0 <= now - self.at < self.life_s + more_s


@dataclass
class _Slot:
    made: Made[Any] | None = None
    making: threading.Lock = field(default_factory=threading.Lock)


class SharedViews:
    """A key must hold all that the value depends on, and above all the caller's scope."""

    def __init__(self, context: Context) -> None:
        self._now = context.now
        self._slots: dict[Hashable, _Slot] = {}  # the latest used comes last
        self._lock, self._in_background = threading.Lock(), threading.Lock()

    def get(self, key: Hashable, make: Callable[[], _Value], longest_s: Callable[[_Value], float]) -> _Value:
        """Waits only if there is no recent one to show meanwhile. `longest_s` can cut its life short."""
        slot = self._slot(key)
        made: Made[_Value] | None = slot.made
        if made is None:
            with slot.making:
                made = slot.made or self._make(slot, make, None, longest_s)
        elif not made.is_fresh(self._now()):
            self._remake_soon(slot, make, None, longest_s)
        return made.value

    def get_later(
        self, key: Hashable, make: Callable[[], _Value], sign: Hashable = None
    ) -> Made[_Value] | None:
        """Never waits: a thread makes it, while the one before is shown. A new `sign` ends its life early."""
        slot = self._slot(key)
        made = slot.made
        if not (made and made.is_fresh(self._now()) and made.sign == sign):
            self._remake_soon(slot, make, sign, lambda _: _LONGEST_LIFE_S, self._in_background)
        return made

    def _remake_soon(
        self, slot: _Slot, make: _Make, sign: Hashable, longest_s: _Life, turn: _Turn = _NO_TURN
    ) -> None:
        def remake() -> None:
            try:
                with turn:
                    self._make(slot, make, sign, longest_s)
            except Exception as error:
                log.error("A page's part could not be made: %r", getattr(error, "orig", error))
            finally:
                slot.making.release()

        if slot.making.acquire(blocking=False):
            thread = threading.Timer(_AFTER_THE_ANSWER_S, remake)
            thread.daemon = True
            thread.start()

    def _make(
        self, slot: _Slot, make: Callable[[], _Value], sign: Hashable, longest_s: _Life
    ) -> Made[_Value]:
        at, began = self._now(), time.monotonic()
        value = make()
        life_s = max((time.monotonic() - began) * _LIFE_PER_BUSY_S, _SHORTEST_LIFE_S)
        made = Made(value, at, min(life_s, _LONGEST_LIFE_S, longest_s(value)), sign)
        slot.made = made if made.life_s else None
        return made

    def _slot(self, key: Hashable) -> _Slot:
        now = self._now()
        with self._lock:
            for each in self._slots.values():
                if (made := each.made) and not made.is_fresh(now, _SHOWN_WHILE_REMADE_S):
                    each.made = None
            self._slots[key] = slot = self._slots.pop(key, None) or _Slot()
            if len(self._slots) > _MOST_VIEWS:
                del self._slots[next(iter(self._slots))]
            return slot
