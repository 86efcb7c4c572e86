"""Things that a driver says have happened."""

from wavewatch.model.common import Severity, Vendor, record, require, require_pci_address, require_time

EVENT_LIFE_S = {"critical": 3600, "warning": 900}  # a driver never says that a fault is over


@record
class FollowUp:
    """What an event brought about, such as the clean-up after a fault or the reset after a hang."""

    kind: str
    code: int | None = None
    count: int = 1


@record
class Event:
    kind: str  # xid, sxid, gpu-lost, ring-timeout, reset, page-fault and so on
    severity: Severity
    meaning: str
    vendor: Vendor | None = None
    code: int | None = None
    pci_address: str | None = None
    gpu_uuid: str | None = None
    pid: int | None = None  # None also where the driver names a mere bystander
    program: str | None = None
    job: str | None = None  # as in Process, if the agent has seen that pid
    action: str | None = None
    at: float | None = None  # seconds since 1970, where the source has a date
    uptime_s: float | None = None
    count: int = 1  # repeats folded into this one
    follow_ups: tuple[FollowUp, ...] = ()
    lines: tuple[str, ...] = ()  # the source's own words, follow-ups included

    def __post_init__(self) -> None:
        require_pci_address(self.pci_address)
        require_time(self.at)
        require(self.count >= 1, "an event happens at least once")

    @property
    def name(self) -> str:
        return self.kind if self.code is None else f"{self.kind} {self.code}"
