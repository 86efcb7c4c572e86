"""Finds and starts the native backends."""

import importlib
import pkgutil

from wavewatch.agents import backends
from wavewatch.agents.backends.contract import Backend, Options


def native_names() -> list[str]:
    packages = (module.name for module in pkgutil.iter_modules(backends.__path__) if module.ispkg)
    return sorted(name for name in packages if name != "simulated")


def start(name: str, options: Options) -> Backend:
    backend: Backend = importlib.import_module(f"{backends.__name__}.{name}").start(options)
    return backend
