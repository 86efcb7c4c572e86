"""The route for pulses, as plain ASGI. Many share one commit, and each is acknowledged after it."""

import asyncio
import logging
import time

import msgspec
from sqlalchemy.exc import OperationalError
from starlette.types import Receive, Scope, Send

from wavewatch.app.access.service import digest, identify
from wavewatch.app.core.bodies import LARGEST_MESSAGE, decode, read_body
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Forbidden, Invalid, NotSignedIn, Overloaded, Problem
from wavewatch.app.core.failures import as_problem, problem_response
from wavewatch.app.pulses.intake import Arrival, Intake
from wavewatch.model.messages import PulseMessage, Reply

log = logging.getLogger(__name__)
PULSE_PATH = "/api/v1/agent/pulse"
_BETWEEN_COMMITS_S = 0.1
_MOST_WAITING_BYTES = 64 * 2**20
_TRUST_CREDENTIAL_S = 60


class PulseEndpoint:
    def __init__(self, context: Context) -> None:
        self._context, self._intake = context, Intake(context)
        self._credentials: dict[str, tuple[int, float]] = {}
        self._waiting: list[tuple[Arrival, asyncio.Future[Reply | Problem]]] = []
        self._waiting_bytes = 0
        self._writer: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            node_id = await self._node_of(scope)
            body = await read_body(receive, LARGEST_MESSAGE)
            outcome = await self._store(
                Arrival(node_id, decode(body, PulseMessage), body, self._context.now())
            )
        except (Problem, OperationalError) as error:
            outcome = as_problem(error)
        if isinstance(outcome, Problem):
            return await problem_response(outcome)(scope, receive, send)
        answer = msgspec.json.encode(outcome)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": answer})

    async def _node_of(self, scope: Scope) -> int:
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1").partition(" ")
        if scheme.lower() != "bearer":
            raise NotSignedIn("send a token, as `Authorization: Bearer TOKEN`")
        key, now = digest(token), self._context.now()
        node_id, trusted_until = self._credentials.get(key, (0, 0.0))
        if now >= trusted_until:
            self._credentials.pop(key, None)
            caller = await asyncio.to_thread(identify, self._context, token, ("api", "node"))
            if caller.node_id is None:
                raise Forbidden(f"this needs the role node, and the token's is {caller.role}")
            node_id, _ = self._credentials[key] = caller.node_id, now + _TRUST_CREDENTIAL_S
        return node_id

    def _store(self, arrival: Arrival) -> "asyncio.Future[Reply | Problem]":
        if self._waiting_bytes > _MOST_WAITING_BYTES:
            raise Overloaded("more pulses wait than the database takes")
        stored: asyncio.Future[Reply | Problem] = asyncio.get_running_loop().create_future()
        self._waiting.append((arrival, stored))
        self._waiting_bytes += len(arrival.body)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        return stored

    async def _write(self) -> None:
        while self._waiting:
            began = time.monotonic()
            batch, self._waiting, self._waiting_bytes = self._waiting, [], 0
            outcomes = await asyncio.to_thread(self._commit, [arrival for arrival, _ in batch])
            for (_, stored), outcome in zip(batch, outcomes, strict=True):
                if not stored.done():
                    stored.set_result(outcome)
            if len(batch) > 1 or self._waiting:  # a lone node need not wait for company
                await asyncio.sleep(_BETWEEN_COMMITS_S - (time.monotonic() - began))

    def _commit(self, arrivals: list[Arrival]) -> list[Reply | Problem]:
        try:
            return list(self._intake.store(arrivals))
        except OperationalError as error:
            return [as_problem(error)] * len(arrivals)
        except Exception:
            if len(arrivals) > 1:  # one bad pulse must not fail the others
                return [outcome for arrival in arrivals for outcome in self._commit([arrival])]
            log.exception("Cannot store a pulse of node %d", arrivals[0].node_id)
            return [Invalid("the pulse cannot be stored; the server's log says why")]
