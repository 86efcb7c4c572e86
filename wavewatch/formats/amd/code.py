"""What the disassembly around a PC says: which wait a wave there is in, and which loop."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile

from wavewatch.formats.amd import isa
from wavewatch.model.places import Frame, Instruction, Place, Wait

_LONGEST_INSTRUCTION = 20
_SHOWN_EACH_SIDE = 6
_LONGEST_SEARCH = 6000
_STEPS_IN_ALL = 1_500_000  # keeps the time bounded, however many PCs there are
_LONGEST_DELAY_LOOP = 5  # a loop this short with no arithmetic only counts, to pass time


class Code:
    """The pieces of a process's code that a debugger has shown."""

    def __init__(self) -> None:
        self.ops: dict[int, isa.Op] = {}
        self._next: dict[int, int] = {}
        self._previous: dict[int, int] = {}
        self._loops: dict[int, tuple[list[int], bool]] = {}  # through each PC, and whether it only computes
        self._steps_left = _STEPS_IN_ALL

    def add(self, listing: Iterable[tuple[int, str]]) -> None:
        """Instructions in the order listed. Their sizes vary, so only that order tells which comes next."""
        self._loops.clear()
        last = None
        for address, text in listing:
            if address not in self.ops:
                self.ops[address] = isa.decode(address, text)
            if last is not None and 0 < address - last <= _LONGEST_INSTRUCTION:
                self._next[last], self._previous[address] = address, last
            last = address

    def place(self, pc: int | None, frames: tuple[Frame, ...]) -> Place:
        place = Place(pc=None if pc is None else hex(pc), frames=frames)
        if pc is None or pc not in self.ops:
            return place
        before = [*islice(self._walk(pc, self._previous), 1, _SHOWN_EACH_SIDE + 1)][::-1]
        shown = [*before, *islice(self._walk(pc, self._next), _SHOWN_EACH_SIDE + 1)]
        instructions = tuple(Instruction(address=hex(op.address), text=op.text) for op in shown)
        place = replace(place, instructions=instructions, code_read=True, wait=self._wait_at(pc))
        if pc not in self._loops and self._steps_left > 0:
            found = self._tightest_loop(pc, through_barriers=False) or self._tightest_loop(pc, True)
            self._loops[pc] = (found, bool(found) and _only_computes(self._body(found)))
        loop, computes = self._loops.get(pc, ([], False))
        if not loop:
            return place
        return replace(
            place,
            loop="computing" if computes else "polling",
            loop_start=hex(min(loop)),
            loop_has_barrier=any(self.ops[address].barrier for address in loop),
        )

    def wanted(self, pc: int) -> list[int]:
        """Where to disassemble next, to find the loop through `pc`: the nearest gaps on the ways from it."""
        if pc not in self.ops:
            return [pc]
        reached = self._search(pc, through_barriers=True)
        return [] if pc in reached else [address for address in (pc, *reached) if self._is_gap(address)]

    def knows_previous(self, pc: int) -> bool:
        return pc in self._previous

    def _is_gap(self, address: int) -> bool:
        op = self.ops.get(address)
        return op is None or (op.falls_through and address not in self._next)

    def _walk(self, start: int | None, links: dict[int, int]) -> Iterator[isa.Op]:
        while start is not None:
            yield self.ops[start]
            start = links.get(start)

    def _wait_at(self, pc: int) -> Wait | None:
        # A wave that is stopped while it waits may show the barrier's address, or the next one.
        last = self.ops.get(pc - isa.BARRIER_SIZE)
        return self.ops[pc].barrier or (last.barrier if last else None)

    def _search(self, pc: int, through_barriers: bool) -> dict[int, int]:
        """Where each address is reached from, breadth first, until `pc` comes round again."""
        came_from: dict[int, int] = {}
        queue = deque([pc])
        while queue and pc not in came_from and len(came_from) < _LONGEST_SEARCH:
            op = self.ops.get(queue.popleft())
            if op is None or (op.barrier and not through_barriers):
                continue
            for successor in self._successors(op):
                if successor not in came_from:
                    came_from[successor] = op.address
                    queue.append(successor)
        return came_from

    def _tightest_loop(self, pc: int, through_barriers: bool) -> list[int]:
        came_from = self._search(pc, through_barriers)
        self._steps_left -= len(came_from)
        loop = [came_from[pc]] if pc in came_from else []
        while loop and loop[-1] != pc:
            loop.append(came_from[loop[-1]])
        return loop

    def _body(self, loop: list[int]) -> list[isa.Op]:
        """With what the shortest way round skips: a poll by one lane lies behind a branch."""
        body = {address: self.ops[address] for address in loop}
        detours = [address for op in body.values() if self._skips(op) for address in self._successors(op)]
        between = islice(self._walk(min(loop), self._next), _LONGEST_SEARCH)
        end = max(loop)
        inline = list(takewhile(lambda op: op.address <= end, between))
        # The compiler may have moved the skipped code out of line.
        while detours and len(body) < _LONGEST_SEARCH:
            op = self.ops.get(detours.pop())
            if op and op.address not in body:
                body[op.address] = op
                detours += self._successors(op)
        self._steps_left -= len(body) + len(inline)
        return list({*body.values(), *inline})

    def _skips(self, op: isa.Op) -> bool:
        last = self.ops.get(self._previous.get(op.address, -1))
        return op.tests_lanes and not (last and last.retires_lanes)

    def _successors(self, op: isa.Op) -> list[int]:
        following = self._next.get(op.address) if op.falls_through else None
        return [address for address in (op.target, following) if address is not None]


def _only_computes(body: list[isa.Op]) -> bool:
    if any(op.may_poll for op in body):
        return False
    if any(op.is_float_or_matrix for op in body):
        return True
    # A volatile read of LDS looks like any other, so a loop that loads must show arithmetic.
    return len(body) > _LONGEST_DELAY_LOOP and not any(op.loads for op in body)
