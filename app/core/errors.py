"""Errors that a user is told about. The API gives each as {"error": {"code", "message"}}."""

from collections.abc import Mapping

from wavewatch.model.common import record


class Problem(Exception):
    status, code = 400, "bad-request"
    headers: Mapping[str, str] = {}

    def __init__(self, message: str, *, field: str | None = None, in_form: str | None = None) -> None:
        """A form shows it beside `field`, and as `in_form` where the message uses the API's names."""
        super().__init__(message)
        self.field, self.in_form = field, in_form or str(self).removeprefix(f"{field}: ")

    def __str__(self) -> str:
        """It can quote a JSON request with a lone surrogate, which UTF-8 cannot encode."""
        return super().__str__().encode(errors="replace").decode()


class NotSignedIn(Problem):
    status, code = 401, "unauthorised"
    headers: Mapping[str, str] = {"WWW-Authenticate": "Bearer"}


class Forbidden(Problem):
    status, code = 403, "forbidden"


class NotFound(Problem):
    status, code = 404, "not-found"


class Conflict(Problem):
    status, code = 409, "conflict"


class TooLarge(Problem):
    status, code = 413, "too-large"


class Invalid(Problem):
    status, code = 422, "invalid"


class FieldError(ValueError):
    """For a model's validator, whose message uses the API's names."""

    def __init__(self, message: str, in_form: str, field: str | None = None) -> None:
        super().__init__(message)
        self.in_form, self.field = in_form, field


class ServerError(Problem):
    status, code = 500, "server-error"


class Overloaded(Problem):
    status, code = 503, "overloaded"
    headers: Mapping[str, str] = {"Retry-After": "5"}


@record
class ErrorDetail:
    code: str
    message: str


@record
class ErrorBody:
    error: ErrorDetail
