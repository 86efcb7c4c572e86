"""Finds the parts of each feature by their file names: tables, routes, pages and tasks."""

import importlib
import importlib.util
import pkgutil
from types import ModuleType

from wavewatch import app


def modules_named(part: str) -> list[ModuleType]:
    features = sorted(module.name for module in pkgutil.iter_modules(app.__path__) if module.ispkg)
    names = (f"{app.__name__}.{feature}.{part}" for feature in features)
    return [importlib.import_module(name) for name in names if importlib.util.find_spec(name)]
