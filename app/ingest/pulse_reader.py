"""Checks and summarises a pulse's body, packed or JSON."""

import hashlib
from typing import NamedTuple

import zstandard

from wavewatch.app.core.clock import Clock
from wavewatch.app.core.errors import Invalid
from wavewatch.app.ingest.decoding import NotSteady, decode_pulse, decode_steady
from wavewatch.app.ingest.limits import check_pulse, check_texts
from wavewatch.app.nodes.history.samples import SampleRow, sample_row
from wavewatch.app.nodes.outlines import Outlines
from wavewatch.app.nodes.stored_pulse import StoredPulse
from wavewatch.app.nodes.summaries import SteadySummary, steady_summary
from wavewatch.formats.errors import FormatError
from wavewatch.formats.packed_pulse import Changing, is_packed, parts_of, read_part, unpack
from wavewatch.model.messages import PulseMessage


class Accepted(NamedTuple):
    """All that a commit needs of a pulse."""

    node_id: int
    age_s: float
    pulse: StoredPulse
    sample: SampleRow


class PulseReader:
    def __init__(self, clock: Clock, outlines: Outlines) -> None:
        self._outlines = outlines
        self._clock, self._compressor = clock, zstandard.ZstdCompressor(level=1)
        self._steady: dict[int, tuple[bytes, SteadySummary]] = {}  # each node's last, with its part's digest

    def read(self, node_id: int, body: bytes, received_at: float) -> Accepted:
        """Raises Invalid."""
        header: PulseMessage | Changing
        if is_packed(body):
            try:
                steady, header = self._read_packed(node_id, body)
            except FormatError as error:
                raise Invalid(str(error)) from error
            gauges = header.gauges
        else:
            check_texts(body)
            check_pulse(header := decode_pulse(body))
            steady, gauges = self._summary(node_id, header), tuple([r.gauges for r in header.pulse.gpus])
            body = self.compress(body)
        age_s = min(max(header.age_s, 0), received_at)
        pulse, of_units = steady.completed(self._clock.corrected(received_at) - age_s, header, gauges, body)
        return Accepted(node_id, age_s, pulse, sample_row(node_id, pulse, steady.units, of_units))

    def compress(self, body: bytes) -> bytes:
        # A copy, since the compressor's result keeps a buffer as large as its input.
        return bytes(memoryview(self._compressor.compress(body)))

    def _read_packed(self, node_id: int, body: bytes) -> tuple[SteadySummary, Changing]:
        part, rest = parts_of(body)
        changing, digest = read_part(rest, Changing), hashlib.blake2b(part, digest_size=16).digest()
        known, steady = self._steady.get(node_id, (None, None))
        if steady is None or known != digest:
            check_pulse(message := decode_steady(part))
            try:
                self._steady[node_id] = digest, (steady := self._summary(node_id, message))
            except NotSteady:  # a detector's trigger reads a gauge, for example
                steady = self._summary(node_id, unpack(body))
        if len(changing.gauges) != steady.reading_count:
            raise Invalid(
                f"the pulse has {steady.reading_count} readings, and gauges for {len(changing.gauges)}"
            )
        return steady, changing

    def _summary(self, node_id: int, message: PulseMessage) -> SteadySummary:
        steady = steady_summary(node_id, message)
        self._outlines.note(node_id, steady.pulse, message.pulse)
        return steady
