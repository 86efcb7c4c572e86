"""The flow of control in a context's code: the tightest loop through a PC, and what a call runs."""

import heapq

from wavewatch.formats.cuda import sass
from wavewatch.formats.cuda.images import AddressSpace

Run = tuple[int, int]  # the first and the last address of instructions that follow one another

_MOST_RUNS = 1500
_MOST_CALLED_OPS = 4000
_RUN_BOUNDARY = 256 * sass.SIZE
_TURNS = {"branch", "end", "barrier", "cluster-barrier"}


class Flow:
    """It steps from branch to branch and remembers the steps, since a busy GPU has thousands of PCs."""

    def __init__(self, space: AddressSpace, architecture: int) -> None:
        self._space, self._architecture = space, architecture
        self._ops: dict[int, sass.Op | None] = {}
        self._run_ends: dict[int, sass.Op] = {}
        self._loops: dict[tuple[int, bool], tuple[Run, ...]] = {}
        self._called: dict[int, list[sass.Op] | None] = {}

    def op(self, address: int) -> sass.Op | None:
        if address not in self._ops:
            code = self._space.range_at(address)
            encoding = code.content[address - code.start :][: sass.SIZE] if code else b""
            whole = len(encoding) == sass.SIZE and not address % sass.SIZE
            self._ops[address] = sass.Op(address, encoding, self._architecture) if whole else None
        return self._ops[address]

    def ops(self, runs: tuple[Run, ...]) -> list[sass.Op]:
        addresses = (address for first, last in runs for address in range(first, last + 1, sass.SIZE))
        return [op for op in map(self.op, addresses) if op]

    def tightest_loop(self, pc: int, through_barriers: bool) -> tuple[Run, ...]:
        """Empty where the PC is in no loop."""
        end = self._run_end(pc)
        if end is None:
            return ()
        # Every loop through the PC passes the end of its run, and most loops through that end pass the PC.
        loop = self._loop(end.address, end, through_barriers)
        return loop if not loop or loop[0][0] <= pc else self._loop(pc, end, through_barriers)

    def called(self, call: sass.Op) -> list[sass.Op] | None:
        """All that the call may run, or None where that cannot be told."""
        entry = call.target
        if entry is not None and entry not in self._called:
            self._called[entry] = self._reachable(entry)
        return None if entry is None else self._called[entry]

    def _run_end(self, address: int) -> sass.Op | None:
        passed, end = [], None
        while address not in self._run_ends and (op := self.op(address)):
            passed.append(address)
            address, end = address + sass.SIZE, op
            if op.kind in _TURNS or not address % _RUN_BOUNDARY:
                break
        else:
            end = self._run_ends.get(address, end)
        if end:
            self._run_ends.update(dict.fromkeys(passed, end))
        return end

    def _loop(self, pc: int, end: sass.Op, through_barriers: bool) -> tuple[Run, ...]:
        if (pc, through_barriers) not in self._loops:
            self._loops[pc, through_barriers] = self._search(pc, end, through_barriers)
        return self._loops[pc, through_barriers]

    def _search(self, pc: int, end: sass.Op, through_barriers: bool) -> tuple[Run, ...]:
        """The shortest way from `end` back to it that passes `pc`. The PC's own run comes first."""
        reached_from: dict[int, Run | None] = {}
        queue: list[tuple[int, int, Run]] = []

        def leave(op: sass.Op, run: Run, length: int) -> None:
            for start in op.successors() if through_barriers or not op.is_barrier else ():
                if start not in reached_from and (last := self._run_end(start)):
                    reached_from[start] = run if length else None
                    heapq.heappush(queue, (length + last.address - start + 1, start, (start, last.address)))

        leave(end, (pc, end.address), 0)
        while queue and len(reached_from) < _MOST_RUNS:
            length, start, run = heapq.heappop(queue)
            if run[1] != end.address:
                leave(self._run_ends[start], run, length)
            elif start <= pc:
                loop = [run]
                while before := reached_from[loop[-1][0]]:
                    loop.append(before)
                return tuple(loop)
        return ()

    def _reachable(self, entry: int) -> list[sass.Op] | None:
        found: dict[int, sass.Op] = {}
        waiting = [entry]
        while waiting:
            address = waiting.pop()
            if address in found:
                continue
            op = self.op(address)
            if op is None or len(found) == _MOST_CALLED_OPS or (op.kind == "call" and op.target is None):
                return None
            found[address] = op
            waiting += op.successors()
            if op.kind == "call" and op.target is not None:
                waiting.append(op.target)
        return list(found.values())
