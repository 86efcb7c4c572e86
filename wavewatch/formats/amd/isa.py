"""As much of AMD's assembly text as it takes to tell waiting from working."""

import re
from typing import NamedTuple

from wavewatch.model.places import Wait

BARRIER_SIZE = 4
_CLUSTER_BARRIER = ("-3", "0xfffd", "65533")
_ENDS = ("s_endpgm", "s_setpc", "s_set_pc", "s_rfe", "s_code_end")
_LOAD = re.compile(r"(global|flat|buffer|s|s_buffer|ds)_(load|read)")
_UNCACHED = re.compile(r"\b(glc|dlc|sc0|sc1|SCOPE_(SE|DEV|SYS))\b")
_WATCHES = re.compile(
    r"_atomic_|^ds_.*(_rtn_|cmpst)|^s_(sleep|monitor_sleep|mem(real)?time|sendmsg_rtn|get_shader_cycles)"
    r"|^s_(swappc|swap_pc|call)|^(buffer|global|s_dcache)_(wbinvl1|gl[01]_inv|inv)"
)
# Not conversions, comparisons or reciprocals: an integer division is made of those.
_ARITHMETIC = re.compile(r"v_(s?mfma|s?wmma|dot)|v_(?!cvt|cmp|rcp).*_(f16|bf16|f32|f64)(_|$)")


class Op(NamedTuple):
    address: int
    text: str
    target: int | None  # of a branch
    falls_through: bool
    barrier: Wait | None
    loads: bool
    may_poll: bool  # looks at something that another wave or time can change, or calls code that might
    is_float_or_matrix: bool

    @property
    def aborts(self) -> bool:
        return self.text == "s_trap 2"

    @property
    def tests_lanes(self) -> bool:
        return self.text.startswith("s_cbranch_exec")

    @property
    def retires_lanes(self) -> bool:
        """Takes out the lanes that are done with a loop, before the branch that ends it."""
        return bool(re.match(r"s_(andn2|and_not1)_b(32|64) exec", self.text))


def decode(address: int, text: str) -> Op:
    text = " ".join(re.split(r"#|//|;", text, maxsplit=1)[0].split())[:200]
    name, _, operands = text.partition(" ")
    loads = bool(_LOAD.match(name))
    polls = _WATCHES.search(name) or (loads and _UNCACHED.search(operands)) or "SHADER_CYCLES" in operands
    return Op(
        address=address,
        text=text,
        target=_target(address, operands) if name.startswith(("s_branch", "s_cbranch")) else None,
        falls_through=name != "s_branch" and not name.startswith(_ENDS),
        barrier=_barrier(name, operands),
        loads=loads,
        may_poll=bool(polls),
        is_float_or_matrix=bool(_ARITHMETIC.match(name)),
    )


def _barrier(name: str, operands: str) -> Wait | None:
    if name == "s_barrier_wait" and operands in _CLUSTER_BARRIER:
        return "cluster-barrier"
    return "barrier" if name in ("s_barrier", "s_barrier_wait") else None


def _target(address: int, operand: str) -> int | None:
    """The operand counts words from the next instruction, in 16 signed bits that are printed unsigned."""
    try:
        words = int(operand, 0) & 0xFFFF
    except ValueError:
        return None
    return address + 4 + 4 * (words - 0x10000 if words >= 0x8000 else words)
