"""Decodes a pulse into msgspec's structs, derived from the records. That saves 5% of the server's CPU."""

import dataclasses
import functools
import operator
import types
import typing
from typing import Any

import msgspec

from wavewatch.app.ingest.bodies import decode
from wavewatch.formats.packed_pulse import CHANGING, read_part
from wavewatch.model.messages import PulseMessage


def decode_pulse(body: bytes) -> PulseMessage:
    """It has the fields, methods and checks of a PulseMessage, but is no dataclass: only read it."""
    message: PulseMessage = decode(body, _as_struct(PulseMessage))
    return message


class NotSteady(Exception):
    """A field was read whose value is in the other part of a packed pulse."""


def decode_steady(part: bytes) -> PulseMessage:
    """Likewise, but to read a field that changes with each pulse raises NotSteady."""
    message: PulseMessage = read_part(part, _as_struct(PulseMessage, True))
    return message


def _not_steady(_record: object) -> None:
    raise NotSteady


@functools.cache
def _as_struct(kind: Any, steady: bool = False) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (tuple, list, dict):
        return origin[tuple(_as_struct(each, steady) for each in parts)]
    if origin is types.UnionType:
        return functools.reduce(operator.or_, (_as_struct(each, steady) for each in parts))
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return kind
    hints = typing.get_type_hints(kind)
    # These are still checked, under another name.
    hidden = {name: f"_{name}" for name in CHANGING.get(kind, ()) if steady}
    fields = [
        (hidden.get(each.name, each.name), _as_struct(hints[each.name], steady), _default(each))
        for each in dataclasses.fields(kind)
    ]
    methods = {
        name: member
        for base in reversed(kind.__mro__)
        for name, member in vars(base).items()
        if isinstance(member, property | types.FunctionType)
        and (name == "__post_init__" or not name.startswith("__"))
    } | dict.fromkeys(hidden, property(_not_steady))
    rename = {private: name for name, private in hidden.items()}
    return msgspec.defstruct(
        kind.__name__, fields, namespace=methods, rename=rename, kw_only=True, frozen=True, gc=False
    )


def _default(field: "dataclasses.Field[Any]") -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return msgspec.field(default_factory=_as_struct(typing.cast(type, field.default_factory)))
    return msgspec.NODEFAULT if field.default is dataclasses.MISSING else field.default
