"""Lets many pulses, or many probes, share one commit, and refuses more than the database keeps up with."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, Protocol

from sqlalchemy.exc import OperationalError, TimeoutError

from wavewatch.app.core.errors import Invalid, NotSignedIn, Overloaded, Problem
from wavewatch.app.core.failures import as_problem
from wavewatch.app.core.precedence import pulses_first
from wavewatch.app.ingest.credentials import Credentials
from wavewatch.app.ingest.pulses import Push
from wavewatch.app.ingest.rate import is_backlog
from wavewatch.model.messages import Reply

log = logging.getLogger(__name__)
_FULL_BATCH = 100
MOST_WAITING = 4096
TOO_MANY_WAIT = "more pulses wait than the database takes"
BACKLOG_WAITS_FROM = 1024  # after an outage, old pulses must not crowd out the present


class Intake(Protocol):
    goes_first: bool  # other threads' long work waits for it

    def accept(self, push: Push) -> Any: ...

    def commit(self, accepted: Sequence[Any], /) -> list[Reply]: ...


class Writer:
    """Bodies are decoded a batch at a time too, since that keeps the processor's caches warm."""

    def __init__(
        self, intake: Intake, credentials: Credentials, when_full: Callable[[Push], None] = lambda _: None
    ) -> None:
        self._intake, self._credentials, self._when_full = intake, credentials, when_full
        self._waiting: list[tuple[Push, asyncio.Future[Reply | Problem]]] = []
        self._task: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "pulses")  # its own, so that no other work holds a commit up
        self._began = 0.0  # the last batch

    def add(self, push: Push) -> "asyncio.Future[Reply | Problem]":
        """The future is done when the pulse is on disk, or has failed."""
        if len(self._waiting) >= MOST_WAITING:
            self._when_full(push)
            raise Overloaded(TOO_MANY_WAIT)
        if len(self._waiting) >= BACKLOG_WAITS_FROM and is_backlog(push.body):
            raise Overloaded("many pulses wait, and new ones come before old ones")
        outcome: asyncio.Future[Reply | Problem] = asyncio.get_running_loop().create_future()
        self._waiting.append((push, outcome))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._write())
        return outcome

    async def _write(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            began, batch, self._waiting = time.monotonic(), self._waiting, []
            gathered_s, self._began = began - self._began, began
            outcomes = await loop.run_in_executor(
                self._thread, self._store_batch, [push for push, _ in batch]
            )
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if not future.done():
                    future.set_result(outcome)
            if len(batch) > 1 or self._waiting:  # a lone node need not wait for others
                await asyncio.sleep(_between_commits_s(len(batch), gathered_s) - (time.monotonic() - began))

    def _store_batch(self, pushes: Sequence[Push]) -> list[Reply | Problem]:
        with pulses_first() if self._intake.goes_first else nullcontext():
            return self._store(pushes)

    def _store(self, pushes: Sequence[Push]) -> list[Reply | Problem]:
        try:
            revoked = self._credentials.revoked({push.digest for push in pushes})
            accepted = [self._accept(push, push.digest in revoked) for push in pushes]
            valid = [each for each in accepted if not isinstance(each, Problem)]
            replies = iter(self._intake.commit(valid) if valid else ())
        except (OperationalError, TimeoutError) as error:
            return [as_problem(error)] * len(pushes)
        except Exception:
            if half := len(pushes) // 2:  # one bad pulse must not fail the others
                return self._store(pushes[:half]) + self._store(pushes[half:])
            log.exception("Cannot store a pulse of node %d", pushes[0].node_id)
            return [Invalid("the pulse cannot be stored; the server's log says why")]
        return [each if isinstance(each, Problem) else next(replies) for each in accepted]

    def _accept(self, push: Push, revoked: bool) -> object:
        if revoked:
            return NotSignedIn("the token is unknown, or has expired")
        try:
            return self._intake.accept(push)
        except Invalid as problem:
            return Invalid(str(problem))  # without the traceback, which holds the body


def _between_commits_s(pulses: int, gathered_s: float) -> float:
    """A commit costs as much as twenty pulses. A small fleet affords that, and a large one fills it soon."""
    until_full_s = gathered_s * _FULL_BATCH / pulses
    return min(0.05 * pulses, max(until_full_s, 0.1), 1)
