"""What a service function works with."""

import threading
import time
from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request

from wavewatch.app.core.database import Database
from wavewatch.app.core.settings import Settings
from wavewatch.app.pulses.latest import Latest


class Context:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self.settings, self.now = settings, clock
        self.database = Database(settings)
        self.database.upgrade()
        self.started_at = clock()
        self.latest = Latest(self.database)
        self.work_waits = threading.Event()  # only a hint: the rows in the database are the truth


async def _context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Current = Annotated[Context, Depends(_context_of)]
