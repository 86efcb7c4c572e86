"""Splits many keys or rows, to keep a statement small or a transaction short."""

from collections.abc import Iterable
from typing import TypeVar

_Item = TypeVar("_Item")


def in_chunks(items: Iterable[_Item], size: int) -> list[list[_Item]]:
    every = list(items)
    return [every[start : start + size] for start in range(0, len(every), size)]
