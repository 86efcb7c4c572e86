"""Xe's guc_info, or queue blocks that were pasted from it or from a coredump."""

from wavewatch.formats.intel import coredump, guc_info
from wavewatch.loading.contract import Reading, Sighting, TextReader


def read(text: str) -> Reading:
    looks = guc_info.parse(text)
    notes = []
    if any(look.cut for look in looks):
        notes.append("the file is cut, so queues may be missing.")
    elif not any(look.queues or look.queue_groups for look in looks):
        notes.append("it lists no queues.")
    return Reading(sightings=tuple(map(Sighting, looks)), notes=tuple(notes))


def recognises(text: str) -> bool:
    return guc_info.is_guc_info(text) and not coredump.is_coredump(text)


READER = TextReader("Intel Xe guc_info", recognises, read)
