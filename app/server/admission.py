"""Bounds the requests that are under way, and their bodies. The rest are told to retry."""

import asyncio
import time
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wavewatch.app.core.errors import Overloaded
from wavewatch.app.core.failures import problem_response
from wavewatch.app.ingest.bodies import LARGEST_CAPTURE
from wavewatch.app.ingest.endpoint import PROBE_PATH, PULSE_PATH
from wavewatch.app.server.pulse_batching import PulseBatcher

_FULL = "too many requests are under way"
_NEXT_REQUEST_WITHIN_S = 0.1  # a page's styles and scripts follow it
BODY_WITHIN_S = 120  # or a client that stops in mid-request would hold its slot for ever
UPLOAD_WITHIN_S = 1800
_UPLOAD_PATHS = ("/upload", "/api/v1/uploads")


@dataclass
class Quota:
    most_requests: int
    body_bytes: int  # that are still free
    requests: int = 0


class Admission:
    """Pulses, probes, agents' other messages, uploads and people have a quota each. None starves another."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.pulses = Quota(8192, 128 * 2**20)
        self.probes = Quota(8192, 128 * 2**20)
        self.agents = Quota(256, 128 * 2**20)
        self.uploads = Quota(
            4, 4 * LARGEST_CAPTURE
        )  # they go to disk as they come, so only their number counts
        self.people = Quota(1024, 128 * 2**20)
        self._others_served_at = 0.0
        self._batcher = PulseBatcher(self._only_pulses_wait)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        quota, declared = self._quota_for(scope), _declared_bytes(scope)
        if quota.requests >= quota.most_requests or (declared or 0) > quota.body_bytes:
            return await problem_response(Overloaded(_FULL))(scope, receive, send)
        body = _Body(quota, declared, receive, UPLOAD_WITHIN_S if quota is self.uploads else BODY_WITHIN_S)
        quota.requests += 1
        if quota is self.pulses:
            self._batcher.note_pulse()
        try:
            # TCP keep-alive closes dead connections; a timer for each pulse costs too much.
            plain = declared == 0 or (declared and quota is self.pulses)
            return await self._app(scope, receive if plain else body.receive, send)
        finally:
            quota.requests -= 1
            quota.body_bytes += body.taken
            if quota is not self.pulses:
                self._others_served_at = time.monotonic()

    def begin_pulse(self) -> None:
        """For one that does not pass through here. The writer bounds those."""
        self.pulses.requests += 1
        self._batcher.note_pulse()

    def end_pulse(self) -> None:
        self.pulses.requests -= 1

    def _only_pulses_wait(self) -> bool:
        if self.pulses.requests < 2 or self.agents.requests or self.people.requests:
            return False
        return time.monotonic() - self._others_served_at > _NEXT_REQUEST_WITHIN_S

    def _quota_for(self, scope: Scope) -> Quota:
        path = scope["path"]
        if path == PULSE_PATH:
            return self.pulses
        if path == PROBE_PATH:
            return self.probes
        if path in _UPLOAD_PATHS and scope["method"] == "POST":
            return self.uploads
        return self.agents if path.startswith("/api/v1/agent/") else self.people


def _declared_bytes(scope: Scope) -> int | None:
    """None for a body that comes in chunks."""
    for name, value in scope["headers"]:
        if name == b"content-length":
            return min(int(value), LARGEST_CAPTURE)  # no route holds more in memory
        if name == b"transfer-encoding":
            return None
    return 0


class _Body:
    """Takes its bytes from the quota at once where its length is declared, and otherwise as it comes."""

    def __init__(self, quota: Quota, declared: int | None, receive: Receive, within_s: float) -> None:
        self._quota, self._declared, self._receive = quota, declared, receive
        self._deadline: float | None = asyncio.get_running_loop().time() + within_s
        self.taken = declared or 0
        quota.body_bytes -= self.taken

    async def receive(self) -> Message:
        try:
            async with asyncio.timeout_at(self._deadline):
                message = await self._receive()
        except TimeoutError:
            raise Overloaded("the body did not come in time") from None
        if not message.get("more_body"):
            self._deadline = None
        if self._declared is None:
            size = len(message.get("body", b""))
            if size > self._quota.body_bytes:
                raise Overloaded(_FULL)
            self._quota.body_bytes -= size
            self.taken += size
        return message
