"""The child that opens /dev/kfd and the HSA runtime. Its arguments are KFD's GPU ids."""

import os
import resource
import sys
from dataclasses import replace

import msgspec

from wavewatch.agents.backends.amd import clocks, hsa
from wavewatch.agents.backends.amd.report import Report


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        report = Report(clocks=clocks.correlate([int(each) for each in sys.argv[1:]]))
    except OSError as error:
        report = Report(clock_failure=f"{clocks.DEVICE} cannot be opened: {error.strerror}")
    _send(report)
    try:
        _send(replace(report, agents=hsa.list_agents()))
    except hsa.HsaUnavailable as error:
        _send(replace(report, failure=str(error)))


def _send(report: Report) -> None:
    sys.stdout.buffer.write(b"\n" + msgspec.json.encode(report) + b"\n")  # the runtime may print too
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
    os._exit(0)  # the runtime's exit handlers can block
