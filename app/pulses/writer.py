"""Lets many pulses share one commit, and refuses more than the database keeps up with."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy.exc import OperationalError, TimeoutError

from wavewatch.app.core.errors import Invalid, NotSignedIn, Overloaded, Problem
from wavewatch.app.core.failures import as_problem
from wavewatch.app.pulses.credentials import Credentials
from wavewatch.app.pulses.intake import Intake, Prepared
from wavewatch.model.messages import Reply

log = logging.getLogger(__name__)
_BETWEEN_COMMITS_S = 0.25
MOST_WAITING = 4096
MOST_WAITING_BACKLOG = 256  # after an outage, old pulses must not crowd out the present


class _Waiting(NamedTuple):
    pulse: Prepared
    digest: str  # of its credential
    outcome: "asyncio.Future[Reply | Problem]"


class Writer:
    def __init__(self, intake: Intake, credentials: Credentials) -> None:
        self._intake, self._credentials = intake, credentials
        self._waiting: list[_Waiting] = []
        self._backlog = 0
        self._task: asyncio.Task[None] | None = None

    def check_room(self, is_backlog: bool = False) -> None:
        if len(self._waiting) >= MOST_WAITING:
            raise Overloaded("more pulses wait than the database takes")
        if is_backlog and self._backlog >= MOST_WAITING_BACKLOG:
            raise Overloaded("more old pulses wait than the database takes; new ones come first")

    def add(self, pulse: Prepared, digest: str) -> "asyncio.Future[Reply | Problem]":
        """The future is done when the pulse is on disk, or has failed."""
        outcome: asyncio.Future[Reply | Problem] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(pulse, digest, outcome))
        self._backlog += pulse.age_s > 0
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._write())
        return outcome

    async def _write(self) -> None:
        while self._waiting:
            began, batch = time.monotonic(), self._waiting
            self._waiting, self._backlog = [], 0
            for each, outcome in zip(batch, await asyncio.to_thread(self._commit, batch), strict=True):
                if not each.outcome.done():
                    each.outcome.set_result(outcome)
            if len(batch) > 1 or self._waiting:  # a lone node need not wait for company
                await asyncio.sleep(_BETWEEN_COMMITS_S - (time.monotonic() - began))

    def _commit(self, batch: Sequence[_Waiting]) -> list[Reply | Problem]:
        try:
            revoked = self._credentials.revoked({each.digest for each in batch})
            allowed = [each.pulse for each in batch if each.digest not in revoked]
            replies = iter(self._intake.commit(allowed) if allowed else ())
        except (OperationalError, TimeoutError) as error:
            return [as_problem(error)] * len(batch)
        except Exception:
            if half := len(batch) // 2:  # one bad pulse must not fail the others
                return self._commit(batch[:half]) + self._commit(batch[half:])
            log.exception("Cannot store a pulse of node %d", batch[0].pulse.node_id)
            return [Invalid("the pulse cannot be stored; the server's log says why")]
        return [
            NotSignedIn("the token is unknown, or has expired") if each.digest in revoked else next(replies)
            for each in batch
        ]
