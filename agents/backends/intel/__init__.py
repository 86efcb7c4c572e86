"""Intel GPUs under the Xe driver: its query ioctl, sysfs, fdinfo and guc_info.

All is opened read-only: the card's folder in sysfs, its render node for the length of a query, its clients'
fdinfo, and in debugfs only `info` and `guc_info`. While the card is suspended, nothing that wakes it is read.
"""

from pathlib import Path

from wavewatch.agents.backends.contract import Backend, BackendOff, Options
from wavewatch.agents.backends.intel.cards import find_cards


def start(options: Options) -> Backend:
    if not find_cards(options.root, "xe"):
        if find_cards(options.root, "i915"):
            raise BackendOff(
                "this node's Intel GPU runs under the i915 driver, and only the xe driver is read",
                "If the GPU runs jobs and xe supports it, bind it to xe.",
            )
        raise BackendOff("no GPU is bound to Intel's xe driver")
    from wavewatch.agents.backends.intel.backend import IntelBackend

    if options.root != Path("/"):
        return IntelBackend(options.root, None, "replayed")
    from fcntl import ioctl

    return IntelBackend(options.root, ioctl, "native")
