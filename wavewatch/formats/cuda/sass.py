"""As much of NVIDIA's machine code (Volta and later) as it takes to tell waiting from working.

An instruction has 16 bytes. The low 12 bits are the opcode, and the next 4 its predicate. Then come the
register that it writes and the first that it reads, which for a load holds the address.
"""

from typing import Literal

SIZE = 16
OLDEST_ARCHITECTURE = 70

Kind = Literal[
    "branch",
    "end",
    "call",
    "barrier",
    "cluster-barrier",
    "join",  # of the lanes of one wave
    "try-wait",  # on a barrier in shared memory
    "arrive",  # at such a barrier
    "sleep",
    "fence",
    "clock",
    "load",
    "shared-load",
    "atomic",
    "reduce",  # an atomic whose result is not used
    "matrix",
    "float",
    "bookkeeping",  # moves, comparisons, spills and hints
    "other",
]
_SHARED_ARRIVE_OR_COUNT, _ARRIVE = 0xF8C, 9
_HINTS = (0x918, 0x945, 0x946)  # NOP, BSSY, YIELD
_OPCODES: dict[Kind, tuple[int, ...]] = {
    "branch": (0x947, 0x547),
    "end": (0x94D, 0x950, 0x949, 0x94A, 0x34A),  # EXIT, RET, and jumps whose target is not in the code
    "call": (0x343, 0x943, 0x944, 0x344),
    "barrier": (0xB1D, 0x91D, 0x51D, 0x31D),
    "cluster-barrier": (0xDC7,),
    "join": (0x948, 0x348, 0x941),  # WARPSYNC, BSYNC
    "try-wait": (0x5A7,),
    "arrive": (0x9A7, _SHARED_ARRIVE_OR_COUNT),
    "sleep": (0x95D, 0x35D, 0xB5D),
    "fence": (0x992,),
    "clock": (0x805, 0x9C3, 0x919, 0x8CB),
    "load": (0x981, 0x381, 0x980),
    "shared-load": (0x984,),
    "atomic": (0x3A8, 0x3A9, 0x9A8, 0x9A3, 0x38A, 0x38B, 0x98A, 0x38C, 0x98C, 0x38D, 0x9A4, 0x9A5),
    "reduce": (0x98E, 0x9A6),
    "matrix": (0x236, 0x237, 0x23C, 0x23F, 0x27A, 0x9F0, 0x9F1, 0x9F3, 0x5EA),
    "bookkeeping": (*_HINTS, 0x983, 0x387, 0x987, 0x81C, 0x2CA, 0xB82, 0xAB9, 0x7AC),
}
_KINDS = {opcode: kind for kind, opcodes in _OPCODES.items() for opcode in opcodes}
# Arithmetic goes by the low 9 bits, since the next three only say where the operands come from.
_FLOAT = {0x20, 0x21, 0x23, 0x28, 0x29, 0x2B, 0x30, 0x31, 0x32}
_MOVES = {0x02, 0x82}
_COMPARISONS = {0x0B, 0x0C, 0x8C}
_ADDS = {0x10, 0x35, 0x36}
_MULTIPLY_ADDS = (0x24, 0x31, 0x35)
_HALF_ON_MATRIX_PIPE = 0x35  # from Blackwell on, the same number is an integer addition
_STORES = {0x385, 0x985, 0x386, 0x986, 0x387, 0x987, 0x388, 0x988}
_FENCES = {0x992, 0x9AB, 0x5AB, 0x98F}
_WRITE_NOTHING = {*_STORES, *_HINTS, *_FENCES} | {
    opcode
    for opcode, kind in _KINDS.items()
    if kind in ("branch", "end", "call", "barrier", "join", "reduce")
}
_CALL_ABSOLUTE, _CALL_RELATIVE = 0x943, 0x944
_COMPARE_AND_SWAP = {0x3A9, 0x38B, 0x38D}
_ATOMIC_ADD, _ATOMIC_INCREMENT = 0, 3
_UNIFORM_VOTE = 0x886
_CLOCKS = range(0x50, 0x54)
_ALWAYS = 7
_ARRIVE_ONLY = 1
_ZERO_REGISTER = 0xFF


class Op:
    __slots__ = ("address", "architecture", "bits", "kind", "opcode")

    def __init__(self, address: int, encoding: memoryview | bytes, architecture: int) -> None:
        self.address, self.architecture = address, architecture
        self.bits = int.from_bytes(encoding, "little")
        self.opcode = self.bits & 0xFFF
        self.kind = self._kind()

    def _field(self, first: int, width: int, signed: bool = False) -> int:
        value = self.bits >> first & (1 << width) - 1
        return value - (1 << width) if signed and value >> width - 1 else value

    def _kind(self) -> Kind:
        kind, operation = _KINDS.get(self.opcode), self.opcode & 0x1FF
        if kind == "barrier" and self._field(77, 2) == _ARRIVE_ONLY:
            return "other"
        if self.opcode == _SHARED_ARRIVE_OR_COUNT and self._field(87, 4) != _ARRIVE:
            return "reduce"
        if kind == "clock" and self._field(72, 8) not in _CLOCKS:
            return "bookkeeping"
        if kind == "atomic" and self.written == _ZERO_REGISTER and self.opcode not in _COMPARE_AND_SWAP:
            return "reduce"
        if kind:
            return kind
        # The compiler also sets a register by multiplying zero, to spread the load over the pipes.
        moves = self.source == _ZERO_REGISTER and operation in _MULTIPLY_ADDS
        if moves or operation in _MOVES or operation in _COMPARISONS:
            return "bookkeeping"
        half = operation == _HALF_ON_MATRIX_PIPE and self.architecture < 100
        return "float" if half or operation in _FLOAT else "other"

    @property
    def written(self) -> int | None:
        """The register that gets the result. It may also name one for an instruction unknown here."""
        if self.opcode in _WRITE_NOTHING or self.opcode & 0x1FF in _COMPARISONS:
            return None
        return self._field(16, 8)

    @property
    def source(self) -> int:
        return self._field(24, 8)

    @property
    def target(self) -> int | None:
        """Of a branch or a call, where the code names it."""
        if self.kind != "branch" and self.opcode not in (_CALL_ABSOLUTE, _CALL_RELATIVE):
            return None
        if self.architecture >= 90:
            value = (self._field(34, 48, signed=True) << 8 | self._field(16, 8)) * 4
        else:
            value = self._field(32, 50, signed=True) & ~3
        return value if self.opcode == _CALL_ABSOLUTE else self.address + SIZE + value

    def successors(self) -> tuple[int, ...]:
        following = self.address + SIZE
        always = self._field(12, 4) == _ALWAYS and self._field(87, 4) == _ALWAYS
        if self.kind == "branch" and (target := self.target) is not None:
            return (target,) if always and not self._field(32, 2) else (target, following)
        return () if self.kind == "end" and always else (following,)

    @property
    def is_barrier(self) -> bool:
        return self.kind in ("barrier", "cluster-barrier")

    @property
    def is_uniform_vote(self) -> bool:
        return self.opcode == _UNIFORM_VOTE

    @property
    def is_volatile_load(self) -> bool:
        """Loads of shared memory do not say."""
        if self.kind != "load":
            return False
        return self._field(77, 4) in (5, 7, 10) if self.architecture >= 80 else self._field(79, 2) == 2

    @property
    def steps_register(self) -> bool:
        """Adds to a register, as a loop does to walk through an array."""
        return self.kind == "other" and self.opcode & 0x1FF in _ADDS and self.written == self.source

    @property
    def counts_arrival(self) -> bool:
        """What a thread does before it waits at a barrier made of a counter in memory."""
        if self.kind == "arrive" or self.opcode == _SHARED_ARRIVE_OR_COUNT:
            return True
        if self.kind not in ("atomic", "reduce") or self.opcode in _COMPARE_AND_SWAP:
            return False
        operation = self._field(87, 3 if self.opcode in _OPCODES["reduce"] else 4)
        return operation in (_ATOMIC_ADD, _ATOMIC_INCREMENT)
