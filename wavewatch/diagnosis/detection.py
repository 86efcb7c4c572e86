"""The seam for checks. A detector says what is wrong now, and knows nothing of incidents.

A check is a module in `detectors/` with a DETECTOR. Its file's name is the check's name.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import IntEnum
from typing import Literal, NamedTuple

from wavewatch.diagnosis import detectors
from wavewatch.diagnosis.views import JobView, NodeRank, NodeView
from wavewatch.model.causes import Cause
from wavewatch.model.common import Severity, record
from wavewatch.model.probes import StackBranch
from wavewatch.model.pulse import Pulse


class Level(IntEnum):
    """Of a subject's findings the highest counts, and a rise is news. The numbers are stored."""

    NOTE = 0  # it is shown, and opens no incident
    WARNING = 10
    STALLED = 20
    UNRESPONSIVE = 30
    FAULTED = 40
    NEEDS_REBOOT = 43
    NEEDS_REPAIR = 46
    LOST = 50


@record
class Finding:
    check: str = ""  # filled in from the detector's name
    kind: Literal["job", "gpu", "node", "pool"]
    device: str | None = None  # a PCI address. A finding of the kind gpu with none is about the driver
    verdict: str
    level: Level
    summary: str
    remedy: str | None = None  # for where it is shown with no incident, and so with no advice
    cause: Cause
    evidence: tuple[str, ...] = ()
    lasted_s: float | None = None  # None: it is counted from the first time that this was found
    alert_after_s: float | None = None  # None: it never alerts
    held: str | None = None  # why it does not alert, however long it has lasted
    gpu_count: int = 0
    # One cause is one alert: a finding is folded into one that `explains` a key which it `follows`.
    explains: tuple[str, ...] = ()
    follows: tuple[str, ...] = ()
    # What many jobs or nodes with this finding "have" done, if they should share one alert.
    group: str | None = None  # such as "sent nothing for {duration}"
    group_size: int = 5
    # Of a node.
    affected: tuple[NodeRank, ...] = ()  # the incident names the first, and all their owners see it
    rules_of: NodeRank | None = None  # the rules and silences of this rank's job apply too
    # Of a job.
    suspect: int | None = None  # an index into its ranks
    suspect_node: str | None = None
    capture: str | None = None  # the one that the summary quotes
    stacks: tuple[StackBranch, ...] = ()
    wants_captures: bool = False
    certain: bool = False  # the hang cannot end by itself
    progress: bool = False  # a rank gets on with something, such as a checkpoint
    loses_time: bool = True
    lost_share: float | None = None  # of its time, where the job is only slow

    @property
    def severity(self) -> Severity:
        if self.level == Level.NOTE:
            return "info"
        return "warning" if self.alert_after_s is None else "critical"


class About(NamedTuple):
    """A check's row in the manual."""

    reads: str
    threshold: str  # with its source, where a vendor gives it
    action: str
    proved_on: Literal[
        "hardware", "real files", "real jobs", "made-up input"
    ]  # the finding, not only its absence


class JobDetector(NamedTuple):
    """It runs for a job that stalls, idles or slows down, and while that job has a finding."""

    check: Callable[[JobView], Iterable[Finding]]
    about: About


class NodeDetector(NamedTuple):
    """It runs for a node that is silent, has new events, has lost a GPU or has a finding, and as set here."""

    check: Callable[[NodeView], Iterable[Finding]]
    about: About
    trigger: Callable[[Pulse], bool] | None = None  # on the pulses' path, so it must be cheap
    enabled_by: str | None = None  # a setting of rules: while any rule has it, all nodes are checked


@functools.cache
def all_detectors() -> dict[str, JobDetector | NodeDetector]:
    names = sorted(module.name for module in pkgutil.iter_modules(detectors.__path__))
    modules = {name: importlib.import_module(f"{detectors.__name__}.{name}") for name in names}
    return {name.replace("_", "-"): module.DETECTOR for name, module in modules.items()}


@functools.cache
def node_detectors() -> dict[str, NodeDetector]:
    return {name: each for name, each in all_detectors().items() if isinstance(each, NodeDetector)}


def triggers_a_check(pulse: Pulse) -> bool:
    return any(each.trigger(pulse) for each in node_detectors().values() if each.trigger)


def check_node(view: NodeView) -> list[Finding]:
    found = ((name, finding) for name, each in node_detectors().items() for finding in each.check(view))
    return [replace(finding, check=name) for name, finding in found]


def check_job(view: JobView) -> list[Finding]:
    of_jobs = ((name, each) for name, each in all_detectors().items() if isinstance(each, JobDetector))
    return [replace(finding, check=name) for name, each in of_jobs for finding in each.check(view)]


def worst_of(findings: Iterable[Finding]) -> Finding:
    """Of one subject's findings, with the evidence of them all."""
    first, *rest = ordered = sorted(findings, key=lambda each: -each.level)
    evidence = dict.fromkeys(line for each in ordered for line in each.evidence)
    new = (line for line in evidence if not any(other.endswith(f": {line}.") for other in evidence))
    return replace(first, evidence=tuple(new)) if rest else first
