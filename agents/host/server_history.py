"""What the agent remembers of one file server: when it last answered, and since when it is waited for."""

from collections.abc import Mapping, Sequence
from typing import Literal

from wavewatch.agents.host.mount_check import MountCheck
from wavewatch.diagnosis.host_events import MOUNT_TIMEOUT_S
from wavewatch.formats.mounts import Calls, Mount
from wavewatch.model.events import EVENT_LIFE_S
from wavewatch.model.network import FileServer

_REMEMBERED_S = EVENT_LIFE_S["warning"] + 300  # until the kernel log's warnings of an outage have expired


class ServerHistory:
    def __init__(self, mounts: Sequence[Mount]) -> None:
        self.mounts, self.mounted = mounts, True
        self.check: MountCheck | None = None
        self.answered_at: float | None = None
        self.waiting_since: float | None = None
        self._failed_at: float | None = None
        self._evidence: str | None = None
        self._logged = self._idle = False
        self._calls: dict[str, Calls] = {}

    def answers(self, now: float) -> None:
        self.answered_at, self.waiting_since, self._evidence, self._logged = now, None, None, False

    def waits(self, now: float, evidence: str, logged: bool = False) -> None:
        if self.waiting_since is None:
            self.waiting_since = now
        self._evidence, self._logged = evidence, self._logged or logged

    def set_mounted(self, mounted: bool) -> None:
        self.mounted = mounted
        if not mounted:  # nothing that was known of it holds for its next mount
            self.answered_at, self.waiting_since, self._logged, self._calls = None, None, False, {}

    def count_calls(self, calls: Mapping[str, Calls], now: float) -> None:
        own = {each.path: calls[each.path] for each in self.mounts if each.path in calls}
        pairs = [(self._calls[path], new) for path, new in own.items() if path in self._calls]
        if any(new.answered > old.answered for old, new in pairs):
            self.answers(now)
        elif any(new.sent > old.sent for old, new in pairs):
            self.waits(now, "the kernel has sent it requests, and has had no reply")
        # A request that was sent twice also leaves the counts apart, so only their equality says something.
        self._calls, self._idle = own, bool(own) and all(each.sent == each.answered for each in own.values())

    def take_check(self, now: float) -> None:
        if self.check is None:
            return
        running = self.check.running
        if self.check.answered:
            self.answers(now)
        elif (failure := self.check.failure) and self.answered_at != now:
            self.waits(now, failure)
        elif not (failure or self._logged or self._calls):
            self.waiting_since = self._evidence = None
        if not running:
            self.check = None

    def failed_lately(self, now: float) -> bool:
        return self._failed_at is not None and now - self._failed_at < _REMEMBERED_S

    def reading(self, now: float) -> FileServer:
        since = self.waiting_since if self.mounted else None
        if since is not None and (self._logged or now - since >= MOUNT_TIMEOUT_S):
            self._failed_at = now
        first, answered = self.mounts[0], None if since is None else self.answered_at
        return FileServer(
            name=first.server,
            file_system=first.file_system,
            path=first.path[:200],
            mounts=len(self.mounts),
            state=self._state(),
            waiting_s=None if since is None else round(max(now - since, 0), 1),
            answered_s=None if answered is None else round(max(now - answered, 0), 1),
            evidence=None if since is None else self._evidence,
            logged=self._logged and self.mounted,
            failed_lately=self.failed_lately(now),
        )

    def _state(self) -> Literal["answers", "idle", "waiting", "unmounted", "unknown"]:
        if not self.mounted:
            return "unmounted"
        if self.waiting_since is not None:
            return "waiting"
        return "answers" if self.answered_at is not None else "idle" if self._idle else "unknown"
