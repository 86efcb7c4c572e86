"""Where ROCm is installed."""

import os
import re
from pathlib import Path


def rocm_folders() -> list[Path]:
    """The one that ROCM_PATH names, then the default, then the newest."""
    named = [Path(os.environ["ROCM_PATH"])] if os.environ.get("ROCM_PATH") else []
    versioned = sorted(
        Path("/opt").glob("rocm-*"), key=lambda each: [*map(int, re.findall(r"\d+", each.name))]
    )
    return [*named, Path("/opt/rocm"), *reversed(versioned)]
