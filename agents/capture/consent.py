"""Whether a process may be attached to. The node's own setting decides, and the server cannot widen it."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from wavewatch.model.messages import Consent
from wavewatch.model.processes import Process
from wavewatch.model.pulse import GpuUse


@dataclass(frozen=True)
class Policy:
    consent: Consent = "on-request"
    exempt: tuple[str, ...] = ()  # patterns for programs, users and job names
    automatic_every_s: float = 600  # for one process
    requested_every_s: float = 10
    most_per_hour: int = 60  # for the node

    def refusal(self, process: Process, uses: Sequence[GpuUse], automatic: bool) -> str | None:
        if self.consent == "never":
            return "this node runs with --capture never"
        if process.refusal:
            return process.refusal
        if process.start_ticks is None:
            return "the agent cannot see this process: run the agent in the host's pid namespace"
        if not automatic:
            return None
        if self.consent != "auto":
            return "this node captures only when an operator asks"
        if process.profile == "service":
            return "a service is never captured automatically"
        names = [name for name in (process.program, process.user, process.job_name) if name]
        if any(fnmatchcase(name, pattern) for name in names for pattern in self.exempt):
            return "this node exempts the process from automatic captures"
        if not process.seen_working:
            return "the process was never seen working, so it may be a healthy persistent kernel"
        # An idle rank has no kernel that an attach could hang, and is often the culprit.
        if not any(use.stalled_s or use.idle_s for use in uses):
            return "the process is neither stalled nor idle"
        return None
