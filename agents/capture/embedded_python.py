"""The node's Python modules for a debugger that is built with Python, and does not start without them."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

_LIBPYTHON = re.compile(r"lib(python3\.\d+)m?\.so")
_PACKAGES = ("collections", "encodings", "importlib", "re")  # all that gdb's start needs


def modules_for(program: Path, libraries: Sequence[Path]) -> bytes | None:
    """A zip file for PYTHONPATH, or None for a program without Python."""
    found = next(((each, name[1]) for each in libraries if (name := _LIBPYTHON.match(each.name))), None)
    if found is None:
        return None
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for top, module in (*_standard_modules(*found), *_gdb_modules(program)):
            archive.writestr(str(module.relative_to(top)), module.read_bytes())
    return packed.getvalue()


def _standard_modules(library: Path, version: str) -> Iterator[tuple[Path, Path]]:
    homes = (folder / version for folder in library.resolve().parents)
    if home := next((each for each in homes if (each / "encodings").is_dir()), None):
        for pattern in ("*.py", *(f"{package}/**/*.py" for package in _PACKAGES)):
            # A link here leads to the site's own settings.
            yield from ((home, module) for module in home.glob(pattern) if not module.is_symlink())


def _gdb_modules(program: Path) -> Iterator[tuple[Path, Path]]:
    for top in sorted(program.parent.parent.glob("share/*gdb/python"))[:1]:
        yield from ((top, module) for module in top.glob("gdb/**/*.py"))
