"""The demo's fleet: every scenario at once, among healthy jobs."""

from dataclasses import replace

from wavewatch.agents.backends.simulated.fleets import build, free_machine, mixed
from wavewatch.agents.backends.simulated.replay import replayed
from wavewatch.agents.backends.simulated.world import Fleet

_SIMULATED_NODES = 63
_FREE = ("h100", "h100", "mi300x", "gfx1250", "xe3p")
# Scenario, shape, ranks, and the minutes from now to its start.
_TROUBLES = (
    ("parallel-groups", "h100", 64, -7),
    ("missed-cluster-barrier", "gfx1250", 8, -12),
    ("missed-barrier", "mi300x", 16, -4),
    ("missing-rank", "h100", 16, -3),
    ("stuck-queue", "xe3p", 4, -9),
    ("blocked-on-storage", "mi300x", 16, -17),
    ("lost-gpu", "h100", 8, -6),
    ("silent-node", "gfx1250", 8, -8),
    ("pool-filling", "mi300x-dpx", 16, -19),
    ("idle-service", "h100", 8, -16),
    ("checkpoint", "h100", 16, -40),
    ("pausing-job", "gfx1250", 8, -26),
    ("missed-cluster-barrier", "h100", 16, 2),  # this one begins while somebody watches
)


def showcase(now: float, seed: int = 0) -> Fleet:
    fleet = Fleet((), ())
    for scenario, shape, ranks, minutes in _TROUBLES:
        fleet += build(
            scenario, ranks, seed, now + 60 * minutes, shape=shape, first_node=len(fleet.machines) + 1
        )
    room = _SIMULATED_NODES - len(fleet.machines) - len(_FREE)
    fleet += mixed(room, seed, consent="on-request", first_node=len(fleet.machines) + 1)
    free = [free_machine(shape, number, seed) for number, shape in enumerate(_FREE, len(fleet.machines) + 1)]
    # Two nodes that cannot capture, each for its own reason.
    free[:2] = replace(free[0], consent="never"), replace(free[1], debugger=False)
    return fleet + Fleet(tuple(free), ()) + replayed(now - 5 * 60)
