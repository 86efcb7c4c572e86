"""The process that gathers a host context. A large job's report takes memory that the agent must not keep."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec

from wavewatch.agents.context import Unavailable
from wavewatch.agents.context.listeners import find_listener
from wavewatch.agents.context.ras import ask_for_status
from wavewatch.agents.context.stack import python_stack, runs_python
from wavewatch.formats.errors import FormatError
from wavewatch.formats.nccl_ras import parse_status
from wavewatch.model.host import HostContext
from wavewatch.model.processes import Process


def _counts(process: Process, siblings: Sequence[int]) -> HostContext:
    listener = find_listener(process.pid, siblings)
    if listener is None:
        if (process.world_size or 1) > 1:
            raise Unavailable("the job has no NCCL RAS service on loopback: it needs NCCL 2.28.7 or newer")
        return HostContext()
    report = parse_status(ask_for_status(process.pid, listener))
    # Two jobs of one user can share the port, and either may answer.
    if all(peer.pid != (process.inner_pid or process.pid) for peer in report.peers):
        raise Unavailable("NCCL's report does not list this process: give each job its own NCCL_RAS_ADDR")
    return report


def _stack(pid: int) -> HostContext:
    return HostContext(python_threads=python_stack(pid) if runs_python(pid) else ())


def _or_why_not(part: Callable[[], HostContext]) -> HostContext:
    try:
        return part()
    except (Unavailable, FormatError) as error:
        return HostContext(notes=(str(error),))
    except OSError as error:
        return HostContext(notes=(f"{error.filename or 'the process'} cannot be read: {error.strerror}",))


def main() -> None:
    process, siblings, with_stack = msgspec.json.decode(sys.argv[1], type=tuple[Process, list[int], bool])
    with ThreadPoolExecutor(1) as beside:
        reading = beside.submit(_or_why_not, lambda: _stack(process.pid) if with_stack else HostContext())
        counts, stack = _or_why_not(lambda: _counts(process, siblings)), reading.result()
    whole = replace(counts, python_threads=stack.python_threads, notes=counts.notes + stack.notes)
    sys.stdout.buffer.write(msgspec.json.encode(whole))


if __name__ == "__main__":
    main()
