"""The routes for pulses and probes, as plain ASGI. Each is acknowledged after its commit."""

import asyncio
import functools
import logging

import msgspec
from sqlalchemy.exc import OperationalError, TimeoutError
from starlette.types import Receive, Scope, Send

from wavewatch.app.access.service import digest
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import NotSignedIn, Problem
from wavewatch.app.core.failures import as_problem, problem_response
from wavewatch.app.ingest.bodies import LARGEST_CAPTURE, LARGEST_MESSAGE, read_body
from wavewatch.app.ingest.credentials import Credentials
from wavewatch.app.ingest.probes import ProbeIntake
from wavewatch.app.ingest.pulses import Intake, Push
from wavewatch.app.ingest.rate import PulseRate, is_backlog
from wavewatch.app.ingest.writer import TOO_MANY_WAIT, Writer
from wavewatch.model.messages import Reply

log = logging.getLogger(__name__)
_WARN_AFTER_S = 60  # with no refusal
PULSE_PATH, PROBE_PATH = "/api/v1/agent/pulse", "/api/v1/agent/probe"


def endpoints(context: Context) -> dict[str, "Endpoint"]:
    credentials = Credentials(context)
    pulses = Writer(Intake(context), credentials, functools.partial(_note_refusal, context))
    probes = Writer(ProbeIntake(context), credentials)
    return {
        PULSE_PATH: Endpoint(context, credentials, pulses, LARGEST_MESSAGE),
        PROBE_PATH: Endpoint(context, credentials, probes, LARGEST_CAPTURE),  # NCCL counts the whole job
    }


def _note_refusal(context: Context, push: Push) -> None:
    """A node whose new pulse is refused is not silent."""
    if not is_backlog(push.body):
        if push.received_at - context.refused_at > _WARN_AFTER_S:
            log.warning("The server is overloaded, and agents must wait: %s.", TOO_MANY_WAIT)
        context.refused_at = push.received_at


class Endpoint:
    def __init__(self, context: Context, credentials: Credentials, writer: Writer, largest: int) -> None:
        self._context, self._credentials, self._writer, self._largest = context, credentials, writer, largest
        self._rate = PulseRate()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            token = _token_of(scope)
            key = digest(token)
            node_id = self._credentials.nodes.get(key) or await self._credentials.look_up(token, key)
            outcome = await self._add(node_id, key, await read_body(receive, self._largest))
        except (Problem, OperationalError, TimeoutError) as error:
            outcome = as_problem(error)
        if isinstance(outcome, Problem):
            return await problem_response(outcome)(scope, receive, send)
        answer = msgspec.json.encode(outcome)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": answer})

    def take_known(self, token: str, body: bytes) -> "asyncio.Future[Reply | Problem] | None":
        """None: the request has to be made in the usual way, which looks the token up."""
        node_id = self._credentials.nodes.get(key := digest(token))
        if node_id is None:
            return None
        try:
            return self._add(node_id, key, body)
        except Problem as problem:
            refused: asyncio.Future[Reply | Problem] = asyncio.get_running_loop().create_future()
            refused.set_result(problem)
            return refused

    def _add(self, node_id: int, key: str, body: bytes) -> "asyncio.Future[Reply | Problem]":
        now = self._context.now()
        self._rate.count(node_id, body, now)
        return self._writer.add(Push(node_id, body, now, key))


def _token_of(scope: Scope) -> str:
    header: bytes = dict(scope["headers"]).get(b"authorization", b"")
    scheme, _, token = header.decode("latin-1").partition(" ")
    if scheme.lower() != "bearer":
        raise NotSignedIn("send a token, as `Authorization: Bearer TOKEN`")
    return token
