"""Instructions as text, where NVIDIA's disassembler is installed."""

import re
import subprocess
import tempfile
from dataclasses import replace

from wavewatch.loading.cuda_tools import find_cuda_tool
from wavewatch.model.waves import Look

_LINE = re.compile(r"^\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;", re.MULTILINE)
_TARGET = re.compile(r"0x([0-9a-f]+)$")
_BRANCH = re.compile(r"\b(BRA|BSSY|LEPC|CALL\.REL|WARPSYNC\.COLLECTIVE)\b")
_SIZE = 16
_MARGIN = 1 << 32  # the listing starts here, so that no backward branch goes below 0


def with_instruction_text(look: Look) -> Look:
    program = find_cuda_tool("nvdisasm")
    architectures = {look.devices[dispatch.device].architecture for dispatch in look.dispatches}
    encodings = {i.address: i.encoding for place in look.places for i in place.instructions if i.encoding}
    if program is None or len(architectures) != 1 or not encodings:
        return look
    texts = _disassemble(program, architectures.pop() or "", encodings)
    places = tuple(
        replace(place, instructions=tuple(replace(i, text=texts.get(i.address)) for i in place.instructions))
        for place in look.places
    )
    return replace(look, places=places)


def _disassemble(program: str, architecture: str, encodings: dict[str, str]) -> dict[str, str]:
    """One run for all places, since starting the program costs more than its work."""
    addresses = sorted(encodings, key=lambda address: int(address, 16))
    with tempfile.NamedTemporaryFile() as code:
        code.write(b"".join(bytes.fromhex(encodings[address])[::-1] for address in addresses))
        code.flush()
        target = "SM" + re.sub(r"\D", "", architecture)
        command = [program, "-b", target, "-ndf", "-base", hex(_MARGIN), code.name]
        try:
            listing = subprocess.run(command, capture_output=True, text=True, timeout=20).stdout
        except (OSError, subprocess.TimeoutExpired):
            return {}
    texts = {}
    for listed_at, text in _LINE.findall(listing):
        index = int(listed_at, 16) % _MARGIN // _SIZE
        if index < len(addresses):
            shift = int(addresses[index], 16) - _MARGIN - index * _SIZE
            texts[addresses[index]] = _relocated(" ".join(text.split()), shift)
    return texts


def _relocated(text: str, shift: int) -> str:
    target = _TARGET.search(text) if _BRANCH.search(text) else None
    return text[: target.start()] + hex(int(target[1], 16) + shift) if target else text
