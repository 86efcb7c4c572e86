"""What a service function works with."""

import threading
import time
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from wavewatch.app.core.clock import Clock
from wavewatch.app.core.database import Database
from wavewatch.app.core.settings import Settings

_Part = TypeVar("_Part")


class Context:
    def __init__(
        self,
        settings: Settings,
        clock: Callable[[], float] | None = None,
        steady: Callable[[], float] | None = None,
        upgrade: bool = True,
    ) -> None:
        """A given `clock` is taken to move forward only as time passes, unless `steady` says otherwise."""
        self.settings, self.now = settings, Clock(clock or time.time, steady or clock or time.monotonic)
        self.database = Database(settings)
        if upgrade:
            self.database.upgrade()
        self.takes_pulses = False  # while it also does background work
        self.listening_since = self.now()
        self.refused_at = 0.0  # when it last had no room for a new pulse
        self._instances: dict[object, Any] = {}
        self._making = threading.RLock()
        self.work_waits = threading.Event()  # only a hint: the rows in the database are the truth

    def listened_s(self) -> float:
        """For how long a server has been able to take pulses. Only that time is a node's silence."""
        return self.now.age(self.listening_since)

    def instance(self, kind: Callable[["Context"], _Part]) -> _Part:
        """This server's only object of that kind, such as a cache. It is made on first use."""
        if kind not in self._instances:
            with self._making:
                self._instances[kind] = self._instances.get(kind) or kind(self)
        part: _Part = self._instances[kind]
        return part


async def _context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Current = Annotated[Context, Depends(_context_of)]
