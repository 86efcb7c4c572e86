"""The rows of rocgdb's `info agents`, `info queues` and `info dispatches`, with single spaces."""

import re

from wavewatch.formats.amd import rows
from wavewatch.formats.amd.snapshot import Snapshot

_AGENT = re.compile(r" (\S+) (?:(.{0,200}) )?([0-9]+) [0-9]+ (\S+)$")
_QUEUE = re.compile(r" (\w+)(?: \(\w+\))?(?: ([0-9]+) ([0-9]+))? ([0-9]+) 0x\S+$")
_SIZE = r"\[[0-9, ]{1,40}\]"
_DISPATCH = re.compile(rf" ({_SIZE})(?: ({_SIZE}|-))? ({_SIZE})(?: (?:B|[AR][as])(?:\|[AR][as])*(?= |$))?")
_FULL_COLUMNS = re.compile(r"Shared\([0-9]+\), ?Private\([0-9]+\)(?: (?:0x[0-9a-f]+|\(nil\))){3} ")


def read_row(snapshot: Snapshot, line: str) -> bool | None:
    """Adds the row. Returns whether it is whole, or None if the line is no such row."""
    if match := rows.AGENT.search(line):
        return _agent(snapshot, line[: match.start()].split(), line[match.end() :])
    if match := rows.QUEUE.search(line):
        return _queue(snapshot, match, line[match.end() :])
    if match := rows.DISPATCH.search(line):
        return _dispatch(snapshot, match, line[match.end() :])
    return None


def _agent(snapshot: Snapshot, before: list[str], rest: str) -> bool:
    state = before.pop() if before and before[-1] in ("A", "U") else "A"
    cells = _AGENT.match(rest)
    address = rows.pci_address(cells[4]) if cells else None
    if before and cells and address:
        number = before[-1].lstrip("*").rpartition(".")[2]
        snapshot.agents[number] = rows.AgentRow(
            state == "A", cells[1], cells[2], rows.decimal(cells[3]), address
        )
    return address is not None


def _queue(snapshot: Snapshot, target: re.Match[str], rest: str) -> bool:
    cells = _QUEUE.match(rest)
    if cells:
        read, write, size = map(rows.decimal, cells.groups()[1:])
        row = rows.QueueRow(int(target[2]), rows.queue_kind(cells[1]), read, write, size)
        snapshot.queues[tuple(target[1].split(":"))] = row
    return cells is not None


def _dispatch(snapshot: Snapshot, target: re.Match[str], rest: str) -> bool:
    ids, cells = tuple(target[1].split(":")), _DISPATCH.match(rest)
    kernel = _FULL_COLUMNS.sub("", rest[cells.end() :], count=1).strip() if cells else ""
    whole = (
        bool(kernel)
        and kernel.count("(") == kernel.count(")")
        and not re.match(r"\[|(B|[AR][as]?)(\||$)", kernel)
    )
    # Of a row that ends after its second size, that size may be the cluster's or the workgroup's.
    sure = cells is not None and (whole or cells[2] is not None)
    grid, cluster, workgroup = map(rows.triple, cells.groups() if cells and sure else (None, None, None))
    name = rows.kernel_name(kernel) if whole else None
    snapshot.dispatches[ids] = rows.DispatchRow(int(target[2]), name, grid, cluster, workgroup)
    return whole
