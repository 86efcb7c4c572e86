"""The names of a capture's kernels, as the search reads them."""

from collections.abc import Iterable

from wavewatch.app.core.schema import storable
from wavewatch.diagnosis.wording import short_name


def kernel_lines(kernels: Iterable[str | None]) -> str:
    """Line N names the kernel of dispatch N, unless an earlier line does."""
    seen, lines = {""}, []
    for kernel in kernels:
        name = " ".join(short_name(kernel).split()) if kernel else ""
        lines.append("" if name in seen else name)
        seen.add(name)
    return storable("\n".join(lines).rstrip("\n"))
