"""Says whether a debugger can be used on this node."""

import os

from wavewatch.agents.capture.yama import yama_obstacle
from wavewatch.model.topology import Capability


def capability_of(debugger: str | None, missing: str, package: str) -> Capability:
    if debugger is None:
        remedy = f"Install {package}, or pass --debugger PATH."
        return Capability(name="capture", available=False, detail=missing, remedy=remedy)
    if obstacle := yama_obstacle():
        detail = f"with {debugger}, but {obstacle.reason}"
        return Capability(name="capture", available=not obstacle.total, detail=detail, remedy=obstacle.remedy)
    if os.geteuid() != 0:
        detail = f"with {debugger}, for this user's processes only"
        return Capability(name="capture", available=True, detail=detail, remedy="Run the agent as root.")
    return Capability(name="capture", available=True, detail=f"with {debugger}")
