"""rocgdb's answers on the machine interface, as rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from wavewatch.formats.amd import rows
from wavewatch.formats.amd.frames import frame
from wavewatch.formats.amd.snapshot import Snapshot
from wavewatch.model.places import Frame

_Answer = dict[str, Any]


def read_listing(snapshot: Snapshot, answer: _Answer) -> None:
    """The answer to -agent-info, -queue-info, -dispatch-info or -thread-info."""
    for item in _items(answer, "agents"):
        snapshot.agents[item.get("id", "?").rpartition(".")[2]] = rows.AgentRow(
            usable=item.get("state") != "U",
            architecture=item.get("architecture"),
            name=item.get("name") or item.get("device-name"),  # the source and the manual differ
            simds=rows.decimal(item.get("cores")),
            pci_address=rows.pci_address(item.get("location", "")),
        )
    for item in _items(answer, "queues"):
        if target := rows.QUEUE.search(item.get("target-id", "")):
            read, write, size = (rows.decimal(item.get(name)) for name in ("read", "write", "size"))
            row = rows.QueueRow(int(target[2]), rows.queue_kind(item.get("type", "")), read, write, size)
            snapshot.queues[tuple(target[1].split(":"))] = row
    for item in _items(answer, "dispatches"):
        if target := rows.DISPATCH.search(item.get("target-id", "")):
            sizes = (rows.triple(item.get(name)) for name in ("grid", "cluster", "workgroup"))
            kernel = rows.kernel_name(item.get("kernel-function", ""))
            snapshot.dispatches[tuple(target[1].split(":"))] = rows.DispatchRow(
                int(target[2]), kernel, *sizes
            )
    for item in _items(answer, "threads"):
        if target := rows.WAVE.search(item.get("target-id", "")):
            wave, top = rows.wave_row(target), item.get("frame", {})
            wave.thread, wave.thread_name = item.get("id"), item.get("name")
            wave.pc, wave.frames = rows.hex_number(top.get("addr")), (_frame(top),) if top else ()
            snapshot.waves[wave.ids] = wave


def call_stack(answer: _Answer) -> tuple[Frame, ...]:
    """The answer to -stack-list-frames. An inlined function has its caller's PC."""
    frames = [_frame(item) for item in _items(answer, "stack")]
    callers = [*(each.pc for each in frames[1:]), "none"]
    return tuple(replace(each, inlined=each.pc == pc) for each, pc in zip(frames, callers, strict=False))


def instructions(answer: _Answer) -> list[tuple[int, str]]:
    """The answer to -data-disassemble."""
    listed = (
        (rows.hex_number(item.get("address")), item.get("inst")) for item in _items(answer, "asm_insns")
    )
    return [(address, text) for address, text in listed if address is not None and text]


def registers(names: _Answer, values: _Answer) -> Iterator[tuple[str, str]]:
    """The answers to -data-list-register-names and -data-list-register-values."""
    known = {n: name for n, name in enumerate(names.get("register-names", ())) if isinstance(name, str)}
    for item in _items(values, "register-values"):
        number, value = rows.decimal(item.get("number")), item.get("value", "<")
        if number in known and not value.startswith("<"):  # <unavailable>, <error ...>
            yield known[number], value


def _items(answer: _Answer, name: str) -> list[_Answer]:
    found = answer.get(name)
    return [_texts(item) for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def _texts(item: _Answer) -> _Answer:
    """All that is read here is text, but for a thread's frame. A field of another shape counts as missing."""
    texts: _Answer = {
        name: value for name, value in item.items() if isinstance(value, str) and name != "frame"
    }
    return texts | ({"frame": _texts(item["frame"])} if isinstance(item.get("frame"), dict) else {})


def _frame(item: _Answer) -> Frame:
    pc = rows.hex_number(item.get("addr"))
    return frame(item.get("func"), item.get("file"), rows.decimal(item.get("line")), pc)
