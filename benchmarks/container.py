"""A small real container for a job: its own namespaces, and a root that holds only the files named.

Needs root and util-linux's unshare. The root is a tmpfs, so nothing of it outlives the job.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

NOBODY = 65534
_READ_ONLY, _REMOUNT, _BIND, _DETACH = 1, 32, 4096, 2


def libraries(program: Path) -> dict[str, str]:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    return {path: path for path in re.findall(r"(/\S+) \(0x", listing)}


def command(
    program: Path,
    arguments: Sequence[str] = (),
    *,
    files: Mapping[str, str] | None = None,  # path inside: path on the node
    user: int = NOBODY,
    environment: Mapping[str, str] | None = None,
    tmp: str | None = "size=1g",  # mount options; None for no /tmp
    proc: bool = True,
) -> list[str]:
    """Starts `program` as pid 1 of a container."""
    plan = {
        "files": {"/job": str(program), **libraries(program), **(files or {})},
        "command": ["/job", *arguments],
        "environment": dict(environment or {}),
        "user": user,
        "tmp": tmp,
        "proc": proc,
    }
    unshare = ["unshare", "--mount", "--pid", "--ipc", "--uts", "--net", "--fork", "--kill-child"]
    return [*unshare, sys.executable, "-I", "-S", __file__, json.dumps(plan)]


def job_pid(unshare: int) -> int:
    """The pid on the node of the job that this process started."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat.read_text().rpartition(")")[2].split()[1]) == unshare:
                return int(stat.parent.name)
        except OSError:
            continue
    raise LookupError("the container has no process")


def _main() -> None:
    plan, libc = json.loads(sys.argv[1]), ctypes.CDLL(None, use_errno=True)

    def check(result: int, what: object) -> None:
        if result:
            sys.exit(f"{what}: {os.strerror(ctypes.get_errno())}")

    def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
        check(libc.mount(source.encode(), target.encode(), kind.encode(), flags, options.encode()), target)

    os.umask(0o022)
    mount("tmpfs", "/mnt", "tmpfs", options="mode=755")
    os.chdir("/mnt")
    for inside, outside in plan["files"].items():
        Path(f".{inside}").parent.mkdir(parents=True, exist_ok=True)
        Path(f".{inside}").touch()
        mount(outside, f".{inside}", flags=_BIND)
        mount("", f".{inside}", flags=_BIND | _REMOUNT | _READ_ONLY)
    for folder in ("dev", "sys", "proc", "tmp"):
        Path(folder).mkdir()
    mount("/dev", "dev", flags=_BIND)
    mount("/sys", "sys", flags=_BIND)
    if Path("dev/shm").is_dir():
        mount("tmpfs", "dev/shm", "tmpfs", options="size=64m")
    if plan["proc"]:
        mount("proc", "proc", "proc")
    if plan["tmp"]:
        mount("tmpfs", "tmp", "tmpfs", options=plan["tmp"])
    check(libc.pivot_root(b".", b"."), "pivot_root")
    check(libc.umount2(b".", _DETACH), "the old root")
    os.chdir("/")
    mount("", "/", flags=_BIND | _REMOUNT | _READ_ONLY)
    os.setgroups([])
    os.setgid(plan["user"])
    os.setuid(plan["user"])
    os.execve(plan["command"][0], plan["command"], plan["environment"])


if __name__ == "__main__":
    _main()
