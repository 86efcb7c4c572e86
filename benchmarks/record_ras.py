"""Saves the raw answers of a running job's NCCL: python benchmarks/record_ras.py PID FILE [OTHER_PID...]

FILE gets a JSON object: the pids, two status reports taken two seconds apart, the report as text, and
py-spy's dump of each pid. The job must not run with NCCL_RAS_ENABLE=0, which turns the service off.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from wavewatch.agents.context import Unavailable
from wavewatch.agents.context.listeners import find_listener
from wavewatch.agents.context.ras import ask_for_status
from wavewatch.agents.context.stack import find_py_spy


def dump_of(pid: int) -> str | None:
    if program := find_py_spy():
        command = [program, "dump", "--json", "--nonblocking", "--pid", str(pid)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=30)
        return done.stdout or done.stderr
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pid", type=int)
    parser.add_argument("file", type=Path)
    parser.add_argument("others", type=int, nargs="*", help="the job's other ranks on this node")
    arguments = parser.parse_args()
    pids = [arguments.pid, *arguments.others]
    recording: dict[str, object] = {"pids": pids, "py_spy": [dump_of(pid) for pid in pids]}
    try:
        listener = find_listener(arguments.pid, arguments.others)
        if listener is None:
            raise Unavailable("none of these pids listens on NCCL's port; is NCCL_RAS_ENABLE=0 set?")
        recording["text"] = ask_for_status(arguments.pid, listener, as_json=False).decode()
        first = ask_for_status(arguments.pid, listener).decode()
        time.sleep(2)
        recording["reports"] = [first, ask_for_status(arguments.pid, listener).decode()]
    except (Unavailable, OSError) as error:
        sys.exit(f"record_ras: {error}")
    finally:
        arguments.file.write_text(json.dumps(recording, indent=1) + "\n")


if __name__ == "__main__":
    main()
