"""Xe's guc_info, or queue blocks that were pasted from it or from a coredump."""

from wavewatch.formats.intel import coredump, guc_info
from wavewatch.loading.contract import RawLook, Reading, TextReader

_MOST_LOOKS = 100  # only the last two are judged


def read(text: str) -> Reading:
    looks = guc_info.parse(text)
    notes = []
    if len(looks) > _MOST_LOOKS:
        notes.append(f"only the last {_MOST_LOOKS} of its {len(looks):,} snapshots are kept.")
        looks = looks[-_MOST_LOOKS:]
    if any(look.cut for look in looks):
        notes.append("the file is cut, so queues may be missing.")
    elif not any(look.queues or look.queue_groups for look in looks):
        notes.append("it lists no queues.")
    return Reading(raw_looks=tuple(map(RawLook, looks)), notes=tuple(notes))


def recognises(text: str) -> bool:
    return guc_info.is_guc_info(text) and not coredump.is_coredump(text)


READER = TextReader("Intel Xe guc_info", recognises, read, ("GuC ID:", "H2G CTB", "GuC status 0x"))
