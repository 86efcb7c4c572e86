"""As much of NVIDIA's machine code (Volta and later) as it takes to tell waiting from working.

An instruction has 16 bytes. The low 12 bits are the opcode, and the next 4 its predicate.
"""

SIZE = 16
OLDEST_ARCHITECTURE = 70

_BRANCHES = {0x947, 0x547}
_ENDS = {0x94D, 0x950, 0x949, 0x94A, 0x34A}  # EXIT, RET, and jumps whose target is not in the code
_CALLS = {0x343, 0x943, 0x944, 0x344}
_BLOCK_BARRIERS = {0xB1D, 0x91D, 0x51D, 0x31D}
_CLUSTER_WAIT = 0xDC7
_TRY_WAIT = 0x5A7
_CONVERGENCE = {0x948, 0x348, 0x941}  # WARPSYNC, BSYNC
_SLEEPS = {0x95D, 0x35D, 0xB5D}
_GLOBAL_LOADS = {0x981, 0x381, 0x980}
_SHARED_LOAD = 0x984
_ATOMICS = {0x3A8, 0x3A9, 0x9A8, 0x9A3, 0x38A, 0x38B, 0x98A, 0x38C, 0x98C, 0x38D, 0x9A4, 0x9A5}
_SPECIAL_READS = {0x805, 0x9C3, 0x919, 0x8CB}
_CLOCKS = range(0x50, 0x54)
# By the low 9 bits, since the next three only say where the operands come from.
_FLOAT_OR_MATRIX = {0x20, 0x21, 0x23, 0x28, 0x29, 0x2B, 0x30, 0x31, 0x32, 0x37, 0x3C, 0x3F, 0x108, 0x1F0}
_ALWAYS = 7
_ARRIVE_ONLY = 1


class Op:
    __slots__ = ("address", "architecture", "bits", "opcode")

    def __init__(self, address: int, encoding: memoryview, architecture: int) -> None:
        self.address, self.architecture = address, architecture
        self.bits = int.from_bytes(encoding, "little")
        self.opcode = self.bits & 0xFFF

    def _field(self, first: int, width: int, signed: bool = False) -> int:
        value = self.bits >> first & (1 << width) - 1
        return value - (1 << width) if signed and value >> width - 1 else value

    def successors(self) -> tuple[int, ...]:
        following, always = self.address + SIZE, self._field(12, 4) == _ALWAYS
        if self.opcode in _BRANCHES:
            if self.architecture >= 90:
                offset = (self._field(34, 48, signed=True) << 8 | self._field(16, 8)) * 4
            else:
                offset = self._field(32, 50, signed=True) & ~3
            always = always and not self._field(32, 2) and self._field(87, 4) == _ALWAYS
            return (following + offset,) if always else (following + offset, following)
        if self.opcode in _ENDS and always and self._field(87, 4) == _ALWAYS:
            return ()
        return (following,)

    @property
    def is_branch(self) -> bool:
        return self.opcode in _BRANCHES

    @property
    def is_block_barrier(self) -> bool:
        return self.opcode in _BLOCK_BARRIERS and self._field(77, 2) != _ARRIVE_ONLY

    @property
    def is_cluster_barrier(self) -> bool:
        return self.opcode == _CLUSTER_WAIT

    @property
    def is_barrier(self) -> bool:
        return self.is_block_barrier or self.is_cluster_barrier

    @property
    def tries_memory_barrier(self) -> bool:
        return self.opcode == _TRY_WAIT

    @property
    def joins_lanes(self) -> bool:
        return self.opcode in _CONVERGENCE

    @property
    def loads(self) -> bool:
        return self.opcode in _GLOBAL_LOADS or self.opcode == _SHARED_LOAD

    @property
    def is_float_or_matrix(self) -> bool:
        return self.opcode & 0x1FF in _FLOAT_OR_MATRIX

    @property
    def may_poll(self) -> bool:
        """Looks at something that another thread or time can change, or calls code that might."""
        if self.opcode in _GLOBAL_LOADS:
            return self._field(77, 4) in (5, 7, 10) if self.architecture >= 80 else self._field(79, 2) == 2
        if self.opcode in _SPECIAL_READS:
            return self._field(72, 8) in _CLOCKS
        return self.opcode == _TRY_WAIT or any(self.opcode in kind for kind in (_ATOMICS, _SLEEPS, _CALLS))
