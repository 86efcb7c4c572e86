"""Carries a program of the node's into a job's root: as sealed copies in memory, with its libraries.

No file is written and nothing is mounted, and no handle leads from the copies back to the node's files.
"""

import fcntl
import os
import re
import struct
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from wavewatch.agents.backends.contract import CaptureFailed
from wavewatch.agents.capture.embedded_python import modules_for

_SEALS = fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE
_ELF64, _PT_INTERP = b"\x7fELF\x02\x01", 3
_LIBRARY = re.compile(r"^\s*\S+ => (/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)
_PRELOAD_LIST = b"/etc/ld.so.preload\0"
_WITHOUT_PYTHON = ("-minimal", "-pynone")


@dataclass(frozen=True)
class Bundle:
    command: list[str]  # stands for the program's name
    environment: dict[str, str]
    handles: list[int]  # to be inherited


def bundle(program: Path, stack: ExitStack) -> Bundle:
    """`stack` frees the copies."""
    program, loader, libraries = _runnable(program.resolve())
    # The loader would obey the job's list of libraries to preload. No setting turns that off.
    no_list = b"/dev/null/none".ljust(len(_PRELOAD_LIST), b"\0")
    first = (
        [sealed(loader.name, loader.read_bytes().replace(_PRELOAD_LIST, no_list), stack)] if loader else []
    )
    first.append(sealed(program.name, program.read_bytes(), stack))
    rest = [sealed(each.name, each.read_bytes(), stack) for each in libraries]
    command = [path_of(each) for each in first]
    # Libraries that are already loaded are never searched for, and the job's programs are not to be found.
    environment = {"LD_PRELOAD": ":".join(map(path_of, rest)), "PATH": "/dev/null"}
    if modules := modules_for(program, libraries):
        rest.append(sealed("python.zip", modules, stack))
        environment |= {"PYTHONPATH": path_of(rest[-1]), "PYTHONHOME": "/dev/null", "PYTHONNOUSERSITE": "1"}
        command.append("--data-directory=/proc/self/fd")  # holds no scripts, unlike the job's /usr/share/gdb
    return Bundle(command, environment, first + rest)


def path_of(handle: int) -> str:
    return f"/proc/self/fd/{handle}"


def sealed(name: str, content: bytes, stack: ExitStack) -> int:
    handle = os.memfd_create(name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    stack.callback(os.close, handle)
    with os.fdopen(handle, "wb", closefd=False) as copy:
        copy.write(content)
    fcntl.fcntl(handle, fcntl.F_ADD_SEALS, _SEALS)
    return handle


def loader_of(program: Path) -> Path | None:
    """None for a statically linked program."""
    with program.open("rb") as file:
        table, step, count = struct.unpack("<32xQ14xHH", file.read(58))
        for row in range(count):
            kind, offset, size = struct.unpack("<I4xQ16xQ", os.pread(file.fileno(), 40, table + row * step))
            if kind == _PT_INTERP:
                return Path(os.fsdecode(os.pread(file.fileno(), size, offset).rstrip(b"\0")))
    return None


def _runnable(program: Path) -> tuple[Path, Path | None, list[Path]]:
    """Vendors ship a script that picks one of several builds beside it. It would need the job's shell."""
    beside = [each for each in program.parent.iterdir() if each.name.startswith(f"{program.name}-")]
    builds = [each for each in beside if re.match("-(minimal|py)", each.name.removeprefix(program.name))]
    builds.sort(key=lambda each: (not each.name.endswith(_WITHOUT_PYTHON), each.name))
    reason = "it is a script, so give --debugger the program that it starts"
    for build in filter(_is_program, [program] if _is_program(program) else builds):
        try:
            loader = loader_of(build)
        except struct.error:
            reason = f"{build.name} is damaged"
            continue
        if loader is None:
            return build, None, []
        listing = subprocess.run([loader, "--list", build], capture_output=True, text=True, errors="replace")
        if listing.returncode == 0 and "not found" not in listing.stdout:
            libraries = [Path(each) for each in _LIBRARY.findall(listing.stdout)]
            return build, loader, [each for each in libraries if not each.samefile(loader)]
        reason = f"a library is missing on the node; see `ldd {build}`"
    raise CaptureFailed(f"{program} cannot run in the job's container: {reason}")


def _is_program(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_ELF64)) == _ELF64
