"""All that was read from some files or from one capture, before it is judged."""

from wavewatch.model.common import Origin, record
from wavewatch.model.events import Event
from wavewatch.model.saved import SavedFile, UnreadFile
from wavewatch.model.sources import SourceFile
from wavewatch.model.topology import ReportedGpu
from wavewatch.model.waves import Look


@record
class Series:
    """The looks at one process, oldest first."""

    looks: tuple[Look, ...]
    sources: tuple[str, ...] = ()


@record
class Findings:
    origin: Origin = "native"
    series: tuple[Series, ...] = ()
    events: tuple[Event, ...] = ()
    gpus: tuple[ReportedGpu, ...] = ()
    notes: tuple[str, ...] = ()
    files: tuple[SavedFile, ...] = ()
    unread: tuple[UnreadFile, ...] = ()
    source_files: tuple[SourceFile, ...] = ()
