"""What the code around a PC says: which wait a lane there is in, and which loop."""

import re
from dataclasses import replace

from wavewatch.formats.cuda import sass
from wavewatch.formats.cuda.flow import Flow, Run
from wavewatch.formats.cuda.images import AddressSpace
from wavewatch.formats.cuda.loops import Loop, describe_loop, find_loop
from wavewatch.model.places import Frame, Instruction, Place, Wait

_SHOWN_EACH_SIDE = 6
# A barrier blocks late. Its waves were seen one and two instructions after it; a little farther on they
# count as held too, but only outside loops, where no wave stays for long unless it is held.
_SEEN_PAST_BARRIER = 2
_FARTHEST_PAST_BARRIER = 4
_TOOLKIT_WAITS = re.compile(r"sync_grids|barrier.*wait|wait.*barrier")


class PlaceReader:
    def __init__(self, space: AddressSpace, architecture: int) -> None:
        self._space, self._readable = space, architecture >= sass.OLDEST_ARCHITECTURE
        self._flow = Flow(space, architecture)
        self._loops: dict[tuple[Run, ...], Loop] = {}
        self._instructions: dict[int, Instruction] = {}

    def label(self, pc: int) -> str:
        return Place(pc=hex(pc), frames=tuple(self._space.frames_at(pc, pc))).label

    def read(self, pc: int, returns: tuple[int, ...]) -> Place:
        frames = self._space.frames_at(pc, pc)
        for address in returns:
            frames += self._space.frames_at(address - 1, address)  # the call's line, not the next one
        place = Place(pc=hex(pc), frames=tuple(frames))
        if not self._readable or self._flow.op(pc) is None:
            return place
        # A function with no loop of its own may be called from one.
        loop = self._loop((pc, *(address - sass.SIZE for address in returns)))
        place = replace(
            place, instructions=self._around(pc), code_read=True, wait=self._wait(pc, loop, frames)
        )
        if loop is None:
            return place
        return replace(
            place,
            loop="computing" if loop.computes else "polling",
            loop_start=hex(loop.start),
            loop_has_barrier=loop.has_barrier,
        )

    def _around(self, pc: int) -> tuple[Instruction, ...]:
        code, reach = self._space.range_at(pc), _SHOWN_EACH_SIDE * sass.SIZE
        ops = self._flow.ops(((pc - reach, pc + reach),))
        shown = [op for op in ops if code and 0 <= op.address - code.start < len(code.content)]
        for op in shown:
            if op.address not in self._instructions:
                self._instructions[op.address] = Instruction(
                    address=hex(op.address), encoding=f"{op.bits:032x}"
                )
        return tuple(self._instructions[op.address] for op in shown)

    def _loop(self, pcs: tuple[int, ...]) -> Loop | None:
        for pc in pcs:
            if runs := find_loop(self._flow, pc):
                if runs not in self._loops:
                    self._loops[runs] = describe_loop(self._flow, runs)
                return self._loops[runs]
        return None

    def _wait(self, pc: int, loop: Loop | None, frames: list[Frame]) -> Wait | None:
        here, free = self._flow.op(pc), loop is not None and not loop.has_barrier
        if here and here.kind == "cluster-barrier":
            return "cluster-barrier"
        if loop and free and (loop.polls_barrier or (not loop.computes and _in_toolkit_wait(frames))):
            return "polled-barrier"
        distance = self._past_barrier(pc)
        if distance is not None and distance <= _SEEN_PAST_BARRIER:
            return "barrier"
        if here and here.kind == "join":
            return "convergence"
        return "barrier" if distance is not None and loop is None else None

    def _past_barrier(self, pc: int) -> int | None:
        for back in range(_FARTHEST_PAST_BARRIER + 1):
            op = self._flow.op(pc - back * sass.SIZE)
            if op is None or (back and op.address + sass.SIZE not in op.successors()):
                return None
            if op.kind == "barrier":
                return back
        return None


def _in_toolkit_wait(frames: list[Frame]) -> bool:
    return any(frame.toolkit and _TOOLKIT_WAITS.search((frame.function or "")[:500]) for frame in frames)
