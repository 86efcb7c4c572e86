"""Rules and silences, as the API and the file take them."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from wavewatch.app.core.errors import FieldError
from wavewatch.model.actions import OnHang
from wavewatch.model.common import Severity, record
from wavewatch.model.limits import parse_limit

LONGEST_SILENCE_S = 366 * 86_400
Source = Literal["api", "file"]
SilenceState = Literal["pending", "active", "expired"]
SilenceKind = Literal["silence", "meant-to-wait", "maintenance"]


def _as_seconds(value: object) -> object:
    """TOML has dates of its own."""
    if not isinstance(value, datetime):
        return value
    if value.tzinfo is None:
        raise ValueError("a time needs its zone, as in 2027-01-31T08:00:00Z")
    return value.timestamp()


_ONE_LINE = r"^[^\x00-\x1f\x7f]*$"
Words = Annotated[str, Field(min_length=1, max_length=300, pattern=_ONE_LINE)]
Seconds = Annotated[float, Field(gt=0, le=LONGEST_SILENCE_S, strict=True)]
Time = Annotated[float, Field(ge=0, lt=2**34, strict=True), BeforeValidator(_as_seconds)]
# What a reply has and a request cannot set. It is taken and ignored, so that a reply can be sent back.
ReadOnly = Annotated[Any, Field(exclude=True, description="Ignored.", json_schema_extra={"readOnly": True})]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Match(Strict):
    """All that is given must fit. Text is a pattern, in which * stands for anything."""

    job: Words | None = None
    user: Words | None = None
    kernel: Words | None = None
    node: Words | None = None
    labels: dict[Words, Words] = Field(default_factory=dict, max_length=20)
    workload: Words | None = None
    job_id: int | None = Field(default=None, ge=0, lt=2**63, strict=True)

    @property
    def text(self) -> str:
        parts = [f"{name} {value}" for name, value in self if name != "labels" and value is not None]
        parts += [f"label {name}={value}" for name, value in self.labels.items()]
        return ", ".join(parts) or "everything"


class Effects(Strict):
    """What is left out comes from the next rule that fits, and in the end from the defaults."""

    severity: Severity | None = Field(default=None, description="Of its alerts; info sends none.")
    suspect_after_s: Seconds | None = None
    page_after_s: Seconds | None = None
    idle_after_s: Seconds | None = None
    idle_page_after_s: Seconds | None = None
    checkpoint_hold_s: Seconds | None = None
    silent_after_s: Seconds | None = None
    retire_after_s: Seconds | None = None
    escalate_after_s: Seconds | None = Field(
        default=None, description="Alerts again unless it is acknowledged."
    )
    profile: Literal["batch", "service"] | None = None
    capture: bool | None = Field(default=None, strict=True, description="False stops automatic captures.")
    on_hang: OnHang | None = Field(default=None, description="Needs restarts to be turned on, under actions.")
    restart_after_s: Seconds | None = Field(default=None, description="For a hang that could end by itself.")
    pool_full_percent: float | None = Field(default=None, gt=0, le=100, strict=True)
    limits: list[Annotated[Words, AfterValidator(lambda text: str(parse_limit(text)))]] | None = Field(
        default=None, min_length=1, max_length=50, description="Such as temperature_celsius > 85."
    )


class NewRule(Effects):
    name: Words
    match: Match = Match()

    @property
    def effects(self) -> dict[str, object]:
        return {name: value for name, value in self if name in Effects.model_fields and value is not None}

    def never_applies(self) -> str | None:
        """Why none of its settings could ever have an effect. It starts with the name of one."""
        match, names = self.match, self.effects.keys()
        of_a_job = (match.job, match.user, match.kernel, match.workload, match.job_id) != (None,) * 5
        if of_a_job and names <= {"silent_after_s", "retire_after_s"}:
            return f"{min(names)} is about a node, so its rule can match only by node and labels"
        if match.kernel and names <= {"suspect_after_s", "idle_after_s", "pool_full_percent", "limits"}:
            return f"{min(names)} applies before any capture, when no kernel is known to match"
        return None

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.effects:
            raise FieldError(
                f"a rule sets at least one of {', '.join(Effects.model_fields)}",
                "this rule would change nothing: fill in at least one of the settings above",
            )
        return self


class Rule(NewRule):
    id: int
    source: Source
    created_by: str
    created_at: float


class NewSilence(Strict):
    match: Match
    comment: Words
    kind: Literal["silence", "meant-to-wait"] = "silence"
    starts_at: Time | None = Field(default=None, description="Now, if left out.")
    ends_at: Time | None = None
    duration_s: Seconds | None = Field(default=None, description="In place of ends_at.")

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if self.match == Match():
            raise FieldError(
                'a silence needs a match; node = "*" covers everything',
                "fill in a job, user, node, label or kernel. To silence everything, enter * as the node",
                "job",
            )
        if (self.ends_at is None) == (self.duration_s is None):
            raise ValueError("a silence has either ends_at or duration_s")
        if self.ends_at is not None and self.ends_at <= (self.starts_at or 0):
            raise ValueError("a silence ends after it starts")
        return self


class Silence(Strict):
    id: int
    source: Source
    kind: SilenceKind
    state: SilenceState
    match: Match
    comment: str
    starts_at: float
    ends_at: float
    created_by: str


@record
class RulesFile:
    path: str
    read_at: float
    error: str | None  # with an error, the last good version stays in force


def first_error(error: ValidationError) -> tuple[tuple[int | str, ...], str]:
    """Where, and what. A misspelt name comes first, since it explains the other errors."""
    found = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    words = "there is no such setting" if found["type"] == "extra_forbidden" else found["msg"]
    return found["loc"], words.removeprefix("Value error, ")
