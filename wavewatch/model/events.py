"""Things that a driver says have happened."""

from wavewatch.model.common import Severity, Vendor, record, require, require_pci_address, require_time


@record
class Event:
    kind: str  # xid, sxid, gpu-lost, ring-timeout, reset, page-fault and so on
    severity: Severity
    meaning: str
    vendor: Vendor | None = None
    code: int | None = None
    pci_address: str | None = None
    pid: int | None = None
    program: str | None = None
    action: str | None = None
    at: float | None = None  # seconds since 1970, where the source has a date
    uptime_s: float | None = None
    count: int = 1  # repeats folded into this one
    lines: tuple[str, ...] = ()  # the source's own words, follow-ups included

    def __post_init__(self) -> None:
        require_pci_address(self.pci_address)
        require_time(self.at)
        require(self.count >= 1, "an event happens at least once")
