"""How many pulses a node may send in a minute."""

import msgspec

from wavewatch.app.access.rates import Throttled
from wavewatch.app.core.errors import Invalid
from wavewatch.app.ingest.bodies import decode
from wavewatch.formats.errors import FormatError
from wavewatch.formats.packed_pulse import is_packed, parts_of, read_part

MOST_PULSES_A_MINUTE = 6000


class _Age(msgspec.Struct):
    age_s: float = 0


def is_backlog(body: bytes) -> bool:
    try:
        return (read_part(parts_of(body)[1], _Age) if is_packed(body) else decode(body, _Age)).age_s > 0
    except (Invalid, FormatError):
        return False  # it gets its reason when it is decoded


class PulseRate:
    """Pulses from a spool get half of the minute's share, so that they never cost a node its present."""

    def __init__(self) -> None:
        self._minute = 0.0
        self._pulses: dict[int, int] = {}

    def count(self, node_id: int, body: bytes, now: float) -> None:
        if now // 60 != self._minute:
            self._minute, self._pulses = now // 60, {}
        sent = self._pulses.get(node_id, 0)
        if sent >= MOST_PULSES_A_MINUTE // 2 and (sent >= MOST_PULSES_A_MINUTE or is_backlog(body)):
            reason = f"a node may send {MOST_PULSES_A_MINUTE:,} pulses a minute, half of them from its spool"
            raise Throttled(reason, 60 - now % 60)
        self._pulses[node_id] = sent + 1
