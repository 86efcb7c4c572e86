"""Places in a kernel's code. Addresses are 64-bit, so they are hex text."""

from typing import Literal

from wavewatch.model.common import record

Wait = Literal[
    "barrier",
    "cluster-barrier",
    "polled-barrier",  # a barrier in memory, which its waiters poll
    "convergence",  # lanes that wait for other lanes of their wave
]


@record
class Frame:
    function: str | None = None
    file: str | None = None
    line: int | None = None
    pc: str | None = None
    inlined: bool = False
    toolkit: bool = False  # in the vendor's headers, so not where the user should look


@record
class Instruction:
    address: str
    encoding: str | None = None
    text: str | None = None


@record
class Place:
    """A PC with the calls that led to it, and what the code there does."""

    pc: str | None
    frames: tuple[Frame, ...] = ()  # innermost first
    instructions: tuple[Instruction, ...] = ()
    code_read: bool = False  # False: `wait` and `loop` are unknown, not absent
    wait: Wait | None = None  # a lane that rests here is held by this
    loop: Literal["computing", "polling"] | None = None  # the tightest loop through here
    loop_start: str | None = None
    loop_has_barrier: bool = False

    @property
    def source(self) -> Frame:
        """The innermost frame in the user's own code."""
        own = (frame for frame in self.frames if not frame.toolkit)
        return next(own, self.frames[0] if self.frames else Frame())

    @property
    def label(self) -> str:
        frame = self.source
        if frame.file and frame.line:
            return f"{frame.file.rsplit('/', 1)[-1]}:{frame.line}"
        return self.pc or "an unknown place"
