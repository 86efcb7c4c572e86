"""Network mounts. The kernel's own counts come first, and a mount is asked only where they show nothing."""

import os
import time
from collections import defaultdict
from pathlib import Path

from wavewatch.agents.host.contract import NothingHere, Part, Settings, Tick, is_due
from wavewatch.agents.host.mount_check import MountCheck
from wavewatch.agents.host.server_history import ServerHistory
from wavewatch.agents.linux.files import read_text
from wavewatch.diagnosis.host_events import server_named
from wavewatch.formats.mounts import Mount, lustre_is_connected, network_mounts, nfs_calls
from wavewatch.model.events import EVENT_LIFE_S, Event
from wavewatch.model.network import MOST_FILE_SERVERS, HostReading

_EVERY_S, _QUIET_S = 60, 30
_MOST_CHECKS = 8  # at a time, those that cannot be ended included
_ANSWER_WAIT_S = 0.3
_TIMEOUTS = ("nfs-timeout", "lustre-timeout")


class Mounts:
    def __init__(self, settings: Settings, live: bool | None = None) -> None:
        self._root = settings.root
        self._live = settings.root == Path("/") if live is None else live  # a saved tree cannot be asked
        self._process = self._root / "proc/self"
        self._servers: dict[tuple[str, str], ServerHistory] = {}
        self._listed_at: float | None = None
        self._readable = False

    def read(self, tick: Tick) -> Part:
        now = tick.now
        logged = [each for each in tick.events if each.severity != "info" and each.kind in _TIMEOUTS]
        if due := bool(logged) or is_due(self._listed_at, now, _EVERY_S):
            self._list(now)
        if not self._readable:
            raise NothingHere("there is no list of mounts")
        mounted = {key: each for key, each in self._servers.items() if each.mounted}
        for event in logged:
            self._hear(event, now)
        has_nfs = any(kind == "nfs" for kind, _ in mounted)
        calls = nfs_calls(read_text(self._process / "mountstats") or "") if has_nfs else {}
        to_ask = []
        for (kind, name), server in mounted.items():
            server.count_calls(calls, now)
            shown = kind == "lustre" and self._read_lustre(name, server, now)
            if (
                due
                and not shown
                and (server.waiting_since is not None or is_due(server.answered_at, now, _QUIET_S))
            ):
                to_ask.append(server)
        self._ask(to_ask, now)
        readings = [
            each.reading(now) for each in self._servers.values() if each.mounted or each.failed_lately(now)
        ]
        readings.sort(key=lambda each: (each.state != "waiting", not each.failed_lately, each.path))
        return Part(HostReading(file_servers=tuple(readings[:MOST_FILE_SERVERS])))

    def _list(self, now: float) -> None:
        """In a container with the host's pids, the first process shows the host's mounts."""
        first = self._root / "proc/1"
        usable = os.access(first / ("root" if self._live else "mountinfo"), os.F_OK)
        self._process = first if usable else self._root / "proc/self"
        text = read_text(self._process / "mountinfo")
        self._listed_at, self._readable = now, bool(text)
        found: dict[tuple[str, str], list[Mount]] = defaultdict(list)
        for mount in sorted(network_mounts(text or ""), key=lambda each: (len(each.path), each.path)):
            found[mount.file_system, mount.server].append(mount)
        for key, server in list(self._servers.items()):
            server.set_mounted(key in found)
            if not (server.mounted or server.failed_lately(now) or (server.check and server.check.running)):
                del self._servers[key]
        for key, mounts in found.items():
            self._servers.setdefault(key, ServerHistory(mounts)).mounts = mounts

    def _hear(self, event: Event, now: float) -> None:
        """An old line counts only where asking the mount can show that it is out of date."""
        fresh = event.uptime_s is None or now - event.uptime_s < EVENT_LIFE_S["warning"]
        for (_, name), server in self._servers.items():
            if name == server_named(event) and (fresh or self._path_to_ask(server)):
                server.waits(now, "the kernel has logged that it does not answer", logged=True)

    def _read_lustre(self, name: str, server: ServerHistory, now: float) -> bool:
        states = {}
        for kind in ("mdc", "osc"):
            for folder in (self._root / "proc/fs/lustre" / kind).glob("*"):
                target = folder.name.partition(f"-{kind}-")[0]
                if target.rpartition("-")[0] == name:
                    states[target, kind, folder.name] = lustre_is_connected(read_text(folder / "state") or "")
        lost = [
            target
            for (target, kind, folder), connected in sorted(states.items())
            # An operator can deactivate a target, which then stays disconnected.
            if connected is False
            and read_text(self._root / "sys/fs/lustre" / kind / folder / "active") != "0"
        ]
        if lost:
            more = f" and {len(lost) - 1} more" if lost[1:] else ""
            server.waits(now, f"the kernel has no connection to {lost[0]}{more}")
        elif any(states.values()):
            server.answers(now)
        return bool(lost) or any(states.values())

    def _path_to_ask(self, server: ServerHistory) -> str | None:
        """To touch an automount would keep it mounted, or mount it again."""
        fixed = (each.path for each in server.mounts if self._live and not each.automounted)
        return next((f"{self._process}/root{path}" for path in fixed), None)

    def _ask(self, servers: list[ServerHistory], now: float) -> None:
        room = _MOST_CHECKS - sum(bool(each.check and each.check.running) for each in self._servers.values())
        started: list[tuple[ServerHistory, MountCheck]] = []
        for server in self._servers.values():
            server.take_check(now)
        for server in sorted(servers, key=lambda each: (each.answered_at is not None, each.answered_at)):
            if len(started) < room and server.check is None and (path := self._path_to_ask(server)):
                server.check = MountCheck(path)
                started.append((server, server.check))
        deadline = time.monotonic() + _ANSWER_WAIT_S
        for server, check in started:
            check.wait(deadline - time.monotonic())
            server.take_check(now)


SOURCE = Mounts
