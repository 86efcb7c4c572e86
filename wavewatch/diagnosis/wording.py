"""Small pieces of the sentences."""

import re
from collections.abc import Sequence

WAVE_IS_WARP = "A wave is what NVIDIA calls a warp, and a workgroup is a thread block."
_ENTRY_KINDS = {"paged": "alerted", "calm": "recovering", "held": "no alert"}
_LONGEST_NAME = 80
_NAME = re.compile(r"\S*?(?:[A-Z\d_<(/]|::|\.\w)")


def count(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("ch", "ss")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 172_800 else f"{seconds / 86_400:.0f} days"


def short_name(name: str | None) -> str:
    """Without return type, template arguments and parameters, which can run to thousands of characters."""
    if not name:
        return "an unnamed kernel"
    depth, kept = 0, []
    for char in name.replace("(anonymous namespace)::", ""):
        depth += char in "<(["
        if not depth:
            kept.append(char)
        depth -= depth > 0 and char in ">)]"
    short = re.sub(r"^void | const$", "", "".join(kept).strip()) or name
    return short if len(short) <= _LONGEST_NAME else short[: _LONGEST_NAME - 1] + "…"


def lane_numbers(mask: int) -> tuple[int, ...]:
    return tuple(lane for lane in range(mask.bit_length()) if mask >> lane & 1)


def ranges(numbers: tuple[int, ...]) -> str:
    """(0, 1, 2, 7) reads as 0-2, 7."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def capitalised(text: str) -> str:
    """Leaves a first word alone that can only be a name, such as ncclDevKernel, mlx5_3 or gpu-07."""
    return text if _NAME.match(text) else text[:1].upper() + text[1:]


def entry_kind(kind: str) -> str:
    """Of a timeline's entry, whose stored kinds stay as they are."""
    return _ENTRY_KINDS.get(kind, kind.replace("-", " "))


def size(byte_count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if byte_count < 1024:
            return (
                f"{byte_count:.0f} {unit}" if unit == "B" or byte_count >= 100 else f"{byte_count:.1f} {unit}"
            )
        byte_count /= 1024
    return f"{byte_count:.1f} TiB"


def listing(names: Sequence[str], most: int = 3) -> str:
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
