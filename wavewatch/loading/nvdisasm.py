"""Instructions as text, where NVIDIA's disassembler is installed."""

import re
import subprocess
import tempfile
from dataclasses import replace

from wavewatch.loading.cuda_tools import find_cuda_tool
from wavewatch.model.places import Instruction
from wavewatch.model.waves import Look

_LINE = re.compile(r"^\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;", re.MULTILINE)
_TARGET = re.compile(r"0x([0-9a-f]+)$")
_BRANCH = re.compile(r"\b(BRA|BSSY|LEPC|CALL\.REL|RET\.REL|WARPSYNC\.COLLECTIVE)\b")
_SIZE = 16
_MARGIN = 1 << 32  # the listing starts here, so that no backward branch goes below 0


def with_instruction_text(look: Look) -> Look:
    program = find_cuda_tool("nvdisasm")
    if program is None:
        return look
    architectures = {
        group.place: look.devices[dispatch.device].architecture
        for dispatch in look.dispatches
        for resident in dispatch.residents()
        for group in resident.wave.lanes
    }
    places = list(look.places)
    for architecture in filter(None, set(architectures.values())):
        numbers = [number for number, each in architectures.items() if each == architecture]
        instructions = {instruction for number in numbers for instruction in places[number].instructions}
        texts = _disassemble(program, architecture, sorted(instructions, key=lambda each: each.address))
        for number in numbers:
            described = tuple(texts.get(each, each) for each in places[number].instructions)
            places[number] = replace(places[number], instructions=described)
    return replace(look, places=tuple(places))


def _disassemble(
    program: str, architecture: str, wanted: list[Instruction]
) -> dict[Instruction, Instruction]:
    """One run for all places, since starting the program costs more than its work."""
    if not wanted:
        return {}
    target = "SM" + re.sub(r"\D", "", architecture)
    try:
        with tempfile.NamedTemporaryFile() as code:
            code.write(b"".join(bytes.fromhex(each.encoding or "")[::-1] for each in wanted))
            code.flush()
            command = [program, "-b", target, "-ndf", "-base", hex(_MARGIN), code.name]
            listing = subprocess.run(command, capture_output=True, timeout=20).stdout.decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired):
        return {}  # the text is an extra: the encodings are still shown
    texts = {}
    for listed_at, text in _LINE.findall(listing):
        index = int(listed_at, 16) % _MARGIN // _SIZE
        if index < len(wanted):
            shift = int(wanted[index].address, 16) - _MARGIN - index * _SIZE
            texts[wanted[index]] = replace(wanted[index], text=_relocated(" ".join(text.split()), shift))
    return texts


def _relocated(text: str, shift: int) -> str:
    target = _TARGET.search(text) if _BRANCH.search(text) else None
    return text[: target.start()] + hex(int(target[1], 16) + shift) if target else text
