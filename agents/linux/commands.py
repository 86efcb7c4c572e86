"""What a command line runs. Its arguments stay on the node: only a digest leaves."""

import hashlib
import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

_INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*[a-z]?|julia|node|ruby|perl|Rscript|(?:ba|da|z)?sh")
_PYTHON_OPTION = re.compile(r"-[bBdEhiIOPqRsSuvVx]*([cmWX])(.*)", re.DOTALL)
_SUBCOMMAND = re.compile(r"[A-Za-z][\w-]{0,23}")
_THREAD_NAMES = ("pt_main_thread", "MainThread")  # libraries rename the main thread, and with it the process

# Matched against "NAME" and "NAME SUBCOMMAND", where NAME is a program, script, module or process title.
SERVICES = (
    "vllm serve",
    "vllm.entrypoints.*api_server",
    "vllm.entrypoints.cli.main serve",
    "VLLM::*",
    "sglang serve",
    "sglang.launch_server",
    "sglang::*",
    "tritonserver",
    "triton_python_backend_stub",
    "trtllm-serve",
    "dynamo.*",
    "text-generation-*",
    "text-embeddings-router",
    "lmdeploy serve",
    "ollama",
    "ollama_llama_server",
    "llama-server",
    "llama_cpp.server",
    "tensorflow_model_server",
    "model_service_worker.py",
    "ray::ServeReplica*",
    "uvicorn",
    "gunicorn",
)


class Command(NamedTuple):
    target: str  # the path of the program or script, a module, inline code or a title
    subcommand: str = ""
    spawned: bool = False  # by Python's multiprocessing, so it runs what its parent runs

    def workload(self, user: str | None) -> str:
        return hashlib.sha256(repr((user, self.target, self.subcommand)).encode()).hexdigest()[:16]

    def is_service(self) -> bool:
        name = posixpath.basename(self.target)
        return any(
            fnmatchcase(text, each) for text in (name, f"{name} {self.subcommand}") for each in SERVICES
        )


def program_name(kernel_name: str, arguments: Sequence[str]) -> str:
    """The kernel cuts its name for a process at 15 characters."""
    if len(arguments) == 1 and " " in arguments[0] and arguments[0].startswith(kernel_name):
        return arguments[0].split(" ")[0]  # a title, which may quote arguments
    name = posixpath.basename(arguments[0].split(" -")[0]).split(" ")[0]
    whole = len(kernel_name) == 15 and name.startswith(kernel_name)
    return name if name and (whole or kernel_name in _THREAD_NAMES) else kernel_name


def parse_title(title: str) -> Command:
    return Command(_without_numbers(title.split(" ")[0]))


def parse_command(arguments: Sequence[str], folder: str) -> Command:
    """`folder` is where the command was started."""
    program, *rest = arguments
    if not rest and re.match(r"[^/ ]*(?:::| )", program):
        return parse_title(program)
    if not _INTERPRETER.fullmatch(posixpath.basename(program)):
        return Command(_place(program, folder) if "/" in program else program, _subcommand(rest))
    words = iter(rest)
    for word in words:
        if not word.startswith("-"):
            return Command(_place(word, folder), _subcommand(list(words)))
        if option := _PYTHON_OPTION.fullmatch(word):
            value = option[2] or next(words, "")
            if option[1] == "m":
                return Command(value, _subcommand(list(words)))
            if option[1] == "c":
                spawned = value.startswith("from multiprocessing.")
                return Command(_without_numbers(value), _subcommand(list(words)), spawned)
    return Command(posixpath.basename(program))


def _place(path: str, folder: str) -> str:
    """Long numbers in a folder's name are job ids and dates, which differ between reruns."""
    parent, name = posixpath.split(posixpath.normpath(posixpath.join(folder, path)))
    return posixpath.join(re.sub(r"\d{4}[\d_-]*", "#", parent), name)


def _subcommand(arguments: Sequence[str]) -> str:
    """A leading plain word, such as `train` or `serve`. Its numbers tell ranks and runs apart, so they go."""
    return _without_numbers(arguments[0]) if arguments and _SUBCOMMAND.fullmatch(arguments[0]) else ""


def _without_numbers(text: str) -> str:
    return re.sub(r"\d+", "", text)
