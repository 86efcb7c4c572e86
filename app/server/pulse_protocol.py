"""Answers an agent's usual pulse without an ASGI task, which costs as much as storing the pulse does.

Only a whole request, in one read and spelled as the agent spells it, goes this way. uvicorn takes all others.
"""

import asyncio
import re
from typing import Any

import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from wavewatch.app.core.errors import Problem
from wavewatch.app.core.failures import problem_response
from wavewatch.app.ingest.endpoint import PULSE_PATH, Endpoint
from wavewatch.app.server.admission import Admission
from wavewatch.app.server.header_limit import HeaderLimitProtocol
from wavewatch.model.messages import Reply

_HEAD = re.compile(
    rb"POST %b HTTP/1\.1\r\nHost: [!-~]+\r\nAccept-Encoding: identity\r\nContent-Length: (\d{1,5})\r\n"
    rb"Authorization: Bearer ([!-~]+)\r\nContent-Type: [!-~]+\r\n\r\n" % PULSE_PATH.encode()
)
_LARGEST = 32 * 2**10  # times the pulses that may wait, this is the quota for their bodies
_STORED = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class PulseProtocol(HeaderLimitProtocol):
    """After such a pulse, only TCP keep-alive closes an idle connection."""

    _within_request = False
    _held: bytes | None = None  # while a pulse waits: what has come after it

    def __init__(self, pulses: Endpoint, admission: Admission, **options: Any) -> None:
        super().__init__(**options)
        self._pulses, self._admission = pulses, admission

    def on_message_begin(self) -> None:
        self._within_request = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._within_request = False
        super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        if self._held is not None:
            self._held += data
            self.flow.pause_reading()
        elif outcome := self._take_pulse(data):
            self._unset_keepalive_if_required()
            self._held = b""
            self._admission.begin_pulse()
            outcome.add_done_callback(self._answer)
        else:
            super().data_received(data)

    def _take_pulse(self, data: bytes) -> "asyncio.Future[Reply | Problem] | None":
        busy = self._within_request or (self.cycle and not self.cycle.response_complete)
        if busy or len(data) > _LARGEST or self.flow.write_paused:  # a client may never read its answers
            return None
        head = _HEAD.match(data)
        if head is None or head.end() + int(head[1]) != len(data):
            return None
        return self._pulses.take_known(head[2].decode(), data[head.end() :])

    def _answer(self, outcome: "asyncio.Future[Reply | Problem]") -> None:
        self._admission.end_pulse()
        held, self._held = self._held, None
        if not self.transport.is_closing():
            self.transport.write(_response(outcome.result()))
            if held:
                self.flow.resume_reading()
                self.data_received(held)


def _response(outcome: Reply | Problem) -> bytes:
    if isinstance(outcome, Reply):
        body = msgspec.json.encode(outcome)
        return _STORED % (len(body), body)
    response = problem_response(outcome)
    headers = [b"%b: %b\r\n" % each for each in response.raw_headers]
    return b"".join([STATUS_LINE[response.status_code], *headers, b"\r\n", response.body])
