"""A helper that reads source files in a job's root, as the job's user and with no capability.

The job chooses the paths, so none is trusted. It imports only the standard library.
"""

import json
import os
import signal
import stat
import sys
from fnmatch import fnmatchcase
from typing import TypedDict

from wavewatch.agents.capture.entering import Refused, Rights, enter

OUTSIDE = "it is outside the folders that the node's --send-source allows"
_STEP = os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY


class Arguments(TypedDict):
    proc: int
    rights: Rights
    paths: list[str]
    folders: list[str]
    suffixes: list[str]
    largest: int
    deadline_s: float


class Answer(TypedDict, total=False):
    content: str  # in hex
    changed_at: float
    problem: str


def refusal(path: str, folders: list[str], suffixes: list[str]) -> str | None:
    """By the name alone. A `*` in a folder stands for one step of the path."""
    if not path.startswith("/") or "\0" in path:
        return "the binary does not give its full path"
    steps = _steps(os.path.normpath(path))
    patterns = (_steps(folder) for folder in folders)
    if not any(len(steps) > len(each) and all(map(fnmatchcase, steps, each)) for each in patterns):
        return OUTSIDE
    return None if path.endswith(tuple(suffixes)) else "its name is not that of source code"


def main(arguments: Arguments) -> None:
    signal.setitimer(signal.ITIMER_REAL, arguments["deadline_s"])  # also with the capture dead
    try:
        enter(arguments["proc"], arguments["rights"])
        os.close(arguments["proc"])
        answers = [_answer(path, arguments) for path in arguments["paths"]]
    except (Refused, OSError) as error:
        answers = [Answer(problem=getattr(error, "strerror", None) or str(error)) for _ in arguments["paths"]]
    sys.stdout.write(json.dumps(answers))


def _answer(path: str, arguments: Arguments) -> Answer:
    try:
        real = os.path.realpath(path, strict=True)
        if refusal(real, arguments["folders"], arguments["suffixes"]):
            return Answer(problem="it is a link to a file that the node's --send-source does not allow")
        with open(_open_without_links(real), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise Refused("it is no regular file")
            return Answer(content=file.read(arguments["largest"] + 1).hex(), changed_at=status.st_mtime)
    except FileNotFoundError:
        return Answer(problem="the job has no such file, as when it was built elsewhere")
    except PermissionError:
        return Answer(problem="the job's user may not read it")
    except (Refused, OSError, ValueError) as error:
        return Answer(problem=getattr(error, "strerror", None) or str(error))


def _open_without_links(path: str) -> int:
    """Step by step, so that a link which is put in after the check leads nowhere."""
    *folders, name = _steps(path)
    folder = os.open("/", _STEP)
    try:
        for step in folders:
            folder, outer = os.open(step, _STEP, dir_fd=folder), folder
            os.close(outer)
        # Opening a pipe or a device can have an effect of its own.
        if not stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            raise Refused("it is no regular file")
        return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    finally:
        os.close(folder)


def _steps(path: str) -> list[str]:
    return [step for step in path.split("/") if step]
