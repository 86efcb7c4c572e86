"""C++ names as their authors wrote them."""

import functools
import re
from dataclasses import replace

import pycxxfilt

from wavewatch.model.waves import Look

_PRIVATE_NAMESPACE = re.compile(r"_INTERNAL_\w+::")


@functools.lru_cache(maxsize=4096)
def demangle(name: str | None) -> str | None:
    if not name or not name.startswith("_Z"):
        return name
    try:
        plain: str | None = pycxxfilt.demangle(name)
    except ValueError:
        return name
    return _PRIVATE_NAMESPACE.sub("", plain) if plain else name


def demangled(look: Look) -> Look:
    places = tuple(
        replace(place, frames=tuple(replace(f, function=demangle(f.function)) for f in place.frames))
        for place in look.places
    )
    dispatches = tuple(replace(each, kernel=demangle(each.kernel)) for each in look.dispatches)
    return replace(look, places=places, dispatches=dispatches)
