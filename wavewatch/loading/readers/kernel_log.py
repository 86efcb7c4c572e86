"""Kernel logs, from dmesg, the journal, syslog or /dev/kmsg."""

from wavewatch.formats.kernel_log.saved import is_kernel_log, read_log
from wavewatch.loading.contract import Reading, TextReader


def read(text: str) -> Reading:
    events, notes = read_log(text)
    return Reading(events=tuple(events), notes=tuple(notes))


READER = TextReader("kernel logs", is_kernel_log, read)
