"""Reads the pages' forms, and words the validator's errors for the person who filled one in.

A form is made of the macros in `templates/forms.html`. Its handler returns `redirect(...)`, or raises a
Problem with `field=`, which `static/forms.js` shows beside that field; `data-plain` opts out. A test fails
for a POST form that neither asks first nor is listed as harmless.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError

from wavewatch.app.core.errors import FieldError, Invalid

_Model = TypeVar("_Model", bound=BaseModel)
NOT_A_NUMBER, NOT_WHOLE = "enter a number", "enter a whole number"
_MESSAGES = {
    "missing": "fill this in",
    "string_too_short": "fill this in",
    "string_too_long": "use at most {max_length} characters",
    "string_pattern_mismatch": "remove the tab, line break or other control character",
    "too_short": "fill this in",
    "too_long": "give at most {max_length} entries",
    "greater_than": "enter a number above {gt}",
    "greater_than_equal": "enter {ge} or more",
    "less_than": "enter a number below {lt}",
    "less_than_equal": "enter {le} or less",
    "literal_error": "choose {expected}",
    "extra_forbidden": "there is no such setting",
    "bool_parsing": "choose yes or no",
    "bool_type": "choose yes or no",
    **dict.fromkeys(("float_parsing", "float_type", "finite_number"), NOT_A_NUMBER),
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), NOT_WHOLE),
}
_UNUSABLE = "this value cannot be used"


async def _filled_in(request: Request) -> dict[str, str]:
    async with request.form(max_files=0, max_fields=50) as form:
        return {
            name: value.strip() for name, value in form.items() if isinstance(value, str) and value.strip()
        }


Filled = Annotated[dict[str, str], Depends(_filled_in)]


def validated(model: type[_Model], values: Mapping[str, object]) -> _Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise plainly(first, first["loc"]) from None


def bad_field(name: str, message: str) -> Invalid:
    return Invalid(f"{name}: {message}", field=name)


def plainly(error: Mapping[str, Any], place: Sequence[object]) -> Invalid:
    """From one of pydantic's errors. It never quotes the input, which can be a secret."""
    facts = error.get("ctx", {})
    name = next((each for each in place if isinstance(each, str) and each != "match"), None)
    if isinstance(own := facts.get("error"), FieldError):
        return Invalid(own.in_form, field=own.field or name)
    if own:
        message = str(own)
    elif name == "cursor":
        message = _UNUSABLE
    else:
        shown = {key: each if isinstance(each, str) else f"{each:,.12g}" for key, each in _given(facts)}
        message = _MESSAGES.get(error["type"], _UNUSABLE).format_map(shown).replace("'", "")
    return bad_field(name, message) if name else Invalid(message)


def _given(facts: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(key, each) for key, each in facts.items() if isinstance(each, str | int | float)]
