"""Gets each message to the server: at once if it answers, and later from the spool if not."""

import logging
import random
import time
from dataclasses import replace

import msgspec

from wavewatch.agents.spool import Spool
from wavewatch.agents.uplink import Rejected, Unreachable, Uplink
from wavewatch.model.messages import Message, PulseMessage, Reply

log = logging.getLogger(__name__)
_LONGEST_PAUSE_S = 20


class Courier:
    def __init__(self, uplink: Uplink, spool: Spool) -> None:
        self._uplink, self.spool = uplink, spool
        self._failures = 0
        self._not_before = 0.0

    def send(self, kind: str, message: Message, keep: bool = True) -> Reply | None:
        body = msgspec.json.encode(message)
        reply = self._push(kind, body)
        if reply is None and keep:
            self.spool.add(kind, body)
        return reply

    def ask_for_requests(self) -> Reply | None:
        return self._push("requests", None)

    def send_backlog(self, deadline: float) -> None:
        while time.monotonic() < deadline and (waiting := self.spool.first()):
            body = _aged(waiting.body) if waiting.kind == "pulse" else waiting.body
            if self._push(waiting.kind, body) is None:
                return
            self.spool.remove(waiting)

    def _push(self, kind: str, body: bytes | None) -> Reply | None:
        """None: try again later."""
        if time.monotonic() < self._not_before:
            return None
        try:
            reply = self._uplink.push(kind, body)
        except Rejected as error:
            log.error("Dropped a %s message that the server refuses: %s", kind, error)
            self.spool.dropped += 1
            return Reply()
        except Unreachable as error:
            if self._failures % 30 == 0:
                log.warning("%s. Messages wait on this node.", error)
            self._failures += 1
            pause = random.uniform(0, min(_LONGEST_PAUSE_S, 1.5 ** min(self._failures, 10) - 1.5))
            self._not_before = time.monotonic() + max(pause, min(error.retry_after_s, 300))
            return None
        if self._failures:
            log.info("The server answers again.")
        self._failures = 0
        return reply


def _aged(body: bytes) -> bytes:
    """Says how long a pulse has waited, so that the server does not take it for the present."""
    try:
        message = msgspec.json.decode(body, type=PulseMessage)
    except msgspec.MsgspecError:
        return body  # the server refuses it, and that is counted
    return msgspec.json.encode(replace(message, age_s=max(time.time() - message.at, 0.001)))
