"""The stored form of one commit's pulses: a version byte, then MessagePack compressed with zstd."""

from collections.abc import Sequence

import msgspec
import zstandard

from wavewatch.app.nodes.history.formats import GAUGES_BYTES
from wavewatch.app.nodes.stored_pulse import StoredPulse, one_copy, unpack_pulse
from wavewatch.app.nodes.summaries import summarise

Entry = tuple[int, float, StoredPulse]  # the node, and how long the pulse waited on it
_VERSION = b"\x01"
_DECODER = msgspec.msgpack.Decoder(list[Entry])


def pack_batch(entries: Sequence[Entry]) -> bytes:
    # The bodies are compressed already. This keeps PostgreSQL from trying, which costs ten times as much.
    return _VERSION + zstandard.compress(msgspec.msgpack.encode(entries), -1)


def unpack_batch(packed: bytes) -> list[Entry]:
    """Empty for another version: the next pulse of each node makes up for it."""
    if not packed.startswith(_VERSION):
        return []
    return [
        (node_id, age_s, _current(node_id, pulse))
        for node_id, age_s, pulse in _DECODER.decode(zstandard.decompress(packed[1:]))
    ]


def _current(node_id: int, pulse: StoredPulse) -> StoredPulse:
    if pulse.boot is None or len(pulse.gauges) != GAUGES_BYTES * len(pulse.cards):  # from another release
        return summarise(node_id, pulse.at, unpack_pulse(pulse.body), pulse.body)
    return msgspec.structs.replace(pulse, cards=one_copy(pulse.cards), states=one_copy(pulse.states))
