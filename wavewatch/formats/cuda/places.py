"""What the code around a PC says: which wait a lane there is in, and which loop."""

from collections import deque
from dataclasses import replace

from wavewatch.formats.cuda import sass
from wavewatch.formats.cuda.images import AddressSpace, CodeRange
from wavewatch.model.places import Instruction, Place, Wait

_SHOWN_EACH_SIDE = 6
_LONGEST_SEARCH = 4000
_LONGEST_DELAY_LOOP = 5  # a loop this short with no arithmetic only counts, to pass time
_LONGEST_BARRIER_POLL = 48


class _Function:
    def __init__(self, code: CodeRange, architecture: int) -> None:
        self._code, self._architecture = code, architecture
        self._ops: dict[int, sass.Op] = {}

    def op(self, address: int) -> sass.Op | None:
        offset = address - self._code.start
        if address not in self._ops and 0 <= offset <= len(self._code.content) - sass.SIZE:
            encoding = self._code.content[offset : offset + sass.SIZE]
            self._ops[address] = sass.Op(address, encoding, self._architecture)
        return self._ops.get(address)

    def tightest_loop(self, pc: int, through_barriers: bool) -> list[sass.Op]:
        came_from: dict[int, sass.Op] = {}
        queue = deque([pc])
        while queue and pc not in came_from and len(came_from) < _LONGEST_SEARCH:
            op = self.op(queue.popleft())
            if op and (through_barriers or not op.is_barrier):
                for successor in op.successors():
                    if successor not in came_from:
                        came_from[successor] = op
                        queue.append(successor)
        if pc not in came_from:
            return []
        loop = [came_from[pc]]
        while loop[-1].address != pc:
            loop.append(came_from[loop[-1].address])
        return loop

    def wait_at(self, pc: int) -> Wait | None:
        here, last, before_last = (self.op(pc - back * sass.SIZE) for back in range(3))
        if here and here.is_cluster_barrier:
            return "cluster-barrier"
        # A barrier blocks late: its wave comes to rest one or two instructions after it.
        falls_through = last is not None and pc in last.successors()
        if any(op and op.is_block_barrier for op in (here, last, before_last if falls_through else None)):
            return "barrier"
        return "convergence" if here and here.joins_lanes else None


class PlaceReader:
    def __init__(self, space: AddressSpace, architecture: int) -> None:
        self._space, self._architecture = space, architecture
        self._functions: dict[int, _Function] = {}

    def read(self, pc: int, returns: tuple[int, ...]) -> Place:
        frames = self._space.frames_at(pc, pc)
        for address in returns:
            frames += self._space.frames_at(address - 1, address)  # the call's line, not the next one
        place = Place(pc=hex(pc), frames=tuple(frames))
        code = self._space.range_at(pc)
        if code is None or self._architecture < sass.OLDEST_ARCHITECTURE:
            return place
        function = self._functions.setdefault(code.start, _Function(code, self._architecture))
        reach = _SHOWN_EACH_SIDE * sass.SIZE
        shown = filter(None, map(function.op, range(pc - reach, pc + reach + 1, sass.SIZE)))
        instructions = tuple(Instruction(address=hex(op.address), encoding=f"{op.bits:032x}") for op in shown)
        place = replace(place, instructions=instructions, code_read=True, wait=function.wait_at(pc))
        loop = function.tightest_loop(pc, through_barriers=False)
        return _with_loop(place, loop or function.tightest_loop(pc, through_barriers=True))


def _with_loop(place: Place, loop: list[sass.Op]) -> Place:
    if not loop:
        return place
    has_barrier = any(op.is_barrier for op in loop)
    polls_barrier = len(loop) <= _LONGEST_BARRIER_POLL and any(op.tries_memory_barrier for op in loop)
    in_grid_sync = any(frame.toolkit and "sync_grids" in (frame.function or "") for frame in place.frames)
    return replace(
        place,
        wait="polled-barrier" if not has_barrier and (polls_barrier or in_grid_sync) else place.wait,
        loop="computing" if _only_computes(loop) else "polling",
        loop_start=hex(min(op.address for op in loop)),
        loop_has_barrier=has_barrier,
    )


def _only_computes(loop: list[sass.Op]) -> bool:
    if any(op.may_poll for op in loop):
        return False
    if any(op.is_float_or_matrix for op in loop):
        return True
    # A volatile read of shared memory looks like any other, so a loop that loads must show arithmetic.
    return len(loop) > _LONGEST_DELAY_LOOP and not any(op.loads for op in loop)
