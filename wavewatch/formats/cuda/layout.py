"""Section types and row layouts of a CUDA core dump.

Rows grow with the driver. Each layout gives the size of the oldest row; later fields read as 0 in it.
"""

import struct
from typing import NamedTuple

MACHINE = 0xBE
CORE_FILE = 4

_USER = 0x80000000
LANE_REGISTERS = _USER + 5
RELOCATED_IMAGE = _USER + 7
CALL_STACK = _USER + 8
DEVICES = _USER + 9
CONTEXTS = _USER + 10
SMS = _USER + 11
GRIDS = _USER + 12
BLOCKS = _USER + 13
WARPS = _USER + 14
LANES = _USER + 15
MODULES = _USER + 16
UNIFORM_REGISTERS = _USER + 19
METADATA = _USER + 22


class Layout(NamedTuple):
    name: str
    fields: struct.Struct
    oldest_size: int


# name, SM type, PCI bus, PCI device, lanes per warp, SM major, SM minor
DEVICE = Layout("device", struct.Struct("<Q8xQ4xII8xI8xII"), 72)
# context id, device, host thread
CONTEXT = Layout("context", struct.Struct("<Q24xII"), 40)
# grid id, context id, entry address, grid in blocks (3), block in threads (3), cluster in blocks (3)
GRID = Layout("grid", struct.Struct("<QQ8xQ40x6I8x3I"), 104)
# SM id, exception, whether an error PC is set, that PC
SM = Layout("SM", struct.Struct("<I4xIIQ"), 8)
# grid id, block index (3), cluster index (3), the block's own cluster dimensions (3)
BLOCK = Layout("block", struct.Struct("<Q3I4x3I4x3I"), 24)
# error PC, slot, active lanes, whether that PC is set, barrier scope
WARP = Layout("warp", struct.Struct("<QI4xI4xI36xI"), 32)
# PC, lane, thread index (3), exception, call depth
LANE = Layout("lane", struct.Struct("<Q8xI3III"), 48)
# return address, level
CALL = Layout("call stack", struct.Struct("<8xQI"), 24)
# seconds since 1970
META = Layout("metadata", struct.Struct("<28xI"), 24)

EXCEPTIONS = {
    1: "lane illegal address",
    2: "lane user stack overflow",
    3: "device hardware stack overflow",
    4: "illegal instruction",
    5: "out-of-range address",
    6: "misaligned address",
    7: "invalid address space",
    8: "invalid PC",
    9: "hardware stack overflow",
    10: "device illegal address",
    11: "lane misaligned address",
    12: "failed assertion",
    13: "lane system call error",
    14: "illegal address",
    17: "out-of-range cluster address",
    18: "cluster block not present",
    19: "stack canary overwritten",
    20: "tensor memory access check",
    21: "tensor memory leak",
    22: "call needs a newer driver",
    23: "misaligned PC",
    24: "PC overflow",
    25: "misaligned register",
    26: "illegal instruction encoding",
    27: "illegal instruction parameter",
    28: "out-of-range register",
    29: "invalid constant address",
    30: "MMU fault",
    31: "barrier arrival error",
    32: "cluster poison",
    33: "API stack error",
    34: "block not present",
    35: "user stack overflow",
}
_UNKNOWN_EXCEPTION = 0xFFFFFFFF


def exception_name(code: int) -> str | None:
    if code in (0, _UNKNOWN_EXCEPTION):
        return None
    return EXCEPTIONS.get(code, f"exception {code}")
