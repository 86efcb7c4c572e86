"""Lets viewers share what is expensive to make. The more it costs, the longer it is used."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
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
        """Waits for it. `longest_s` can cut its life short."""
        slot = self._slot(key)
        with slot.making:
            made: Made[_Value] | None = slot.made
            if made is None or not made.is_fresh(self._now()):
                made = self._make(make, None)
                life_s = min(made.life_s, longest_s(made.value))
                slot.made = made._replace(life_s=life_s) if life_s else None
            return made.value

    def get_later(
        self, key: Hashable, make: Callable[[], _Value], sign: Hashable = None
    ) -> Made[_Value] | None:
        """Never waits: a thread makes it, while the one before is shown. A new `sign` ends its life early."""
        slot, now = self._slot(key), self._now()
        made = slot.made
        if not (made and made.is_fresh(now) and made.sign == sign) and slot.making.acquire(blocking=False):
            thread = threading.Timer(_AFTER_THE_ANSWER_S, self._remake, (slot, make, sign))
            thread.daemon = True
            thread.start()
        return made

    def _remake(self, slot: _Slot, make: Callable[[], Any], sign: Hashable) -> None:
        try:
            with self._in_background:
                slot.made = self._make(make, sign)
        except Exception as error:
            log.error("A page's part could not be made: %r", getattr(error, "orig", error))
        finally:
            slot.making.release()

    def _make(self, make: Callable[[], _Value], sign: Hashable) -> Made[_Value]:
        at, began = self._now(), time.monotonic()
        value = make()
        life_s = (time.monotonic() - began) * _LIFE_PER_BUSY_S
        return Made(value, at, min(max(life_s, _SHORTEST_LIFE_S), _LONGEST_LIFE_S), sign)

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
