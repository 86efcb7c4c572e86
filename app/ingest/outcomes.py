"""What a diagnosis puts into its capture's row."""

from typing import Any

import msgspec

from wavewatch.app.captures.kernels import kernel_lines
from wavewatch.diagnosis.causes import suspect_place
from wavewatch.diagnosis.wording import short_name
from wavewatch.model.verdicts import Diagnosis


def outcome_of(diagnosis: Diagnosis) -> dict[str, Any]:
    telling = sorted(diagnosis.dispatches, key=lambda each: each.verdict != diagnosis.verdict)
    place = suspect_place(diagnosis)
    return {
        "state": "done",
        "origin": diagnosis.origin,
        "verdict": diagnosis.verdict,
        "summary": diagnosis.summary,
        "kernel": next((short_name(each.kernel) for each in telling), None),
        "kernels": kernel_lines(each.kernel for each in diagnosis.dispatches),
        "diagnosis": msgspec.json.encode(diagnosis),
    } | ({"place": msgspec.json.encode(place)} if place else {})
