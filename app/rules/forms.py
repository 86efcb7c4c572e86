"""Turns the text of the pages' forms into rules and silences, and back."""

from collections.abc import Mapping
from typing import TypeVar

from wavewatch.app.core.forms import NOT_A_NUMBER, NOT_WHOLE, bad_field, validated
from wavewatch.app.rules.schemas import Match, NewRule, Strict

_Model = TypeVar("_Model", bound=Strict)
_WHOLE = ("_id", "_restarts")
_REMOVE = "remove-"
_SWITCH = {"yes": True, "no": False}


def read_form(model: type[_Model], form: Mapping[str, str]) -> _Model:
    return _from_flat(model, {name: _typed(name, text) for name, text in form.items()})


def read_changes(rule: NewRule, form: Mapping[str, str]) -> NewRule:
    """What is blank or untouched stays exactly as it is. Only a ticked box removes it."""
    shown, stored = as_form(rule), {"name": rule.name} | dict(rule.match) | rule.effects
    changed = (
        name for name, text in form.items() if text != shown.get(name) and not name.startswith(_REMOVE)
    )
    values = stored | {name: _typed(name, form[name]) for name in changed}
    return _from_flat(NewRule, {name: value for name, value in values.items() if _REMOVE + name not in form})


def as_form(rule: NewRule) -> dict[str, str]:
    form = {name: str(value) for name, value in rule.match if value is not None}
    form |= {"name": rule.name, "labels": labels_text(rule.match.labels)}
    for name, value in rule.effects.items():
        value = ", ".join(value) if isinstance(value, list) else value
        text = f"{value:.12g}" if isinstance(value, float) else str(value)
        form[name] = ("yes" if value else "no") if isinstance(value, bool) else text
    return form


def labels_text(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in labels.items())


def parse_labels(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",") if part.strip()]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise bad_field("labels", "write each label as name=value, as in rack=r01, zone=east")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _from_flat(model: type[_Model], flat: Mapping[str, object]) -> _Model:
    values = {name: value for name, value in flat.items() if name not in Match.model_fields}
    if "match" in model.model_fields:
        values["match"] = {name: value for name, value in flat.items() if name in Match.model_fields}
    return validated(model, values)


def _typed(name: str, text: str) -> object:
    if name == "labels":
        return parse_labels(text)
    if name == "limits":
        return [part for part in text.split(",") if part.strip()]
    if name == "capture":
        return _SWITCH.get(text, text)
    if not name.endswith(("_s", "_percent", *_WHOLE)):
        return text
    try:
        return int(text) if name.endswith(_WHOLE) else float(text)
    except ValueError:
        unit = " of seconds, such as 300" * name.endswith("_s")
        raise bad_field(name, NOT_WHOLE if name.endswith(_WHOLE) else NOT_A_NUMBER + unit) from None
