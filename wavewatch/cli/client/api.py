"""Calls the server's REST API, and words each way in which that fails."""

import http.client
import ssl
import time
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from wavewatch import __version__
from wavewatch.cli.client.records import Failure, Page
from wavewatch.cli.options import UsageError
from wavewatch.formats.text import escaped

Record = TypeVar("Record")
_TIMEOUT_S = 30
_LARGEST_PAGE = 1000
_LARGEST_REPLY = 256 * 2**20
_BUSY_TRIES, _LONGEST_PAUSE_S = 3, 5


class ApiError(UsageError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(escaped(message))
        self.status = status


class Unavailable(ApiError):
    """The same call may work later."""


class Api:
    """It follows no redirect and uses no proxy, so the token goes to `url` alone."""

    def __init__(self, url: str, token: str, token_advice: str = "") -> None:
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self.url, self._prefix, self._token_advice = url, quote(parts.path, "/%"), token_advice
        self._http = kind(parts.hostname or "", parts.port or kind.default_port, timeout=_TIMEOUT_S)
        self._headers = {"Authorization": f"Bearer {token}", "User-Agent": f"wavewatch/{__version__}"}

    def get(self, path: str, **parameters: object) -> Any:
        given = {name: value for name, value in parameters.items() if value is not None}
        return self.call("GET", f"{path}?{urlencode(given, True, errors='replace')}" if given else path)

    def listing(self, path: str, most: int | None = None, **parameters: object) -> dict[str, Any]:
        """All pages as one. `next` is null, unless `most` has cut the list."""
        items: list[Any] = []
        cursor = None
        while True:
            limit = min(most - len(items), _LARGEST_PAGE) if most else _LARGEST_PAGE
            page = self.read(self.get(path, **parameters, limit=limit, cursor=cursor), Page)
            if page.next and page.next == cursor:
                raise self._foreign("its list has no end")
            items, cursor = items + page.items, page.next
            if not cursor or (most and len(items) >= most):
                return {"items": items, "next": cursor}

    def items(self, path: str, **parameters: object) -> list[Any]:
        return list(self.listing(path, None, **parameters)["items"])

    def read(self, answer: Any, kind: type[Record]) -> Record:
        try:
            return msgspec.convert(answer, kind)
        except msgspec.ValidationError as error:
            raise self._foreign(str(error)) from error

    def call(self, method: str, path: str) -> Any:
        for tries_left in reversed(range(_BUSY_TRIES)):
            response, body = self._exchange(method, path)
            pause = response.getheader("Retry-After", "")
            is_busy = response.status in (429, 503) and pause.isdecimal() and int(pause) <= _LONGEST_PAUSE_S
            if not (is_busy and tries_left):
                break
            time.sleep(int(pause))
        if response.status >= 300:
            raise self._refusal(response, body)
        try:
            return msgspec.json.decode(body)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise self._foreign("its answer is not JSON") from error

    def _exchange(self, method: str, path: str) -> tuple[http.client.HTTPResponse, bytes]:
        if method == "POST":
            self._http.close()  # it must not be sent twice, so it takes no connection that may have expired
        is_reused = self._http.sock is not None
        try:
            self._http.request(method, f"{self._prefix}/api/v1/{path}", headers=self._headers)
            response = self._http.getresponse()
            body = response.read(_LARGEST_REPLY)
            if len(body) == _LARGEST_REPLY:
                raise self._foreign("its answer has no end")
            if response.length:
                raise http.client.IncompleteRead(body)
            return response, body
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            self._http.close()
            if is_reused and not isinstance(error, TimeoutError):
                return self._exchange(method, path)
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> ApiError:
        if isinstance(error, ssl.SSLCertVerificationError):
            advice = "If your own authority signed it, give that with --ca-file"
            return ApiError(f"the certificate of {self.url} is not trusted: {error.verify_message}. {advice}")
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
            return ApiError(f"TLS with {self.url} failed ({error.reason}). If it has none, use http://")
        if isinstance(error, http.client.IncompleteRead):
            return Unavailable(f"{self.url} broke off its answer")
        if isinstance(error, ConnectionResetError):
            advice = ". If it has TLS, use https://" if self.url.startswith("http:") else ""
            return Unavailable(f"{self.url} closed the connection with no answer{advice}")
        if isinstance(error, http.client.HTTPException):
            return self._foreign("it does not speak HTTP")
        reason = getattr(error, "strerror", None) or error
        return Unavailable(f"cannot reach {self.url}: {reason}. Check the address, and that the server runs")

    def _refusal(self, response: http.client.HTTPResponse, body: bytes) -> ApiError:
        status = response.status
        is_temporary = status == 429 or status >= 500
        try:
            message = msgspec.json.decode(body, type=Failure).error.message
        except (ValueError, RecursionError, msgspec.DecodeError):
            if is_temporary and status != 501:  # a proxy says so while the server restarts
                return Unavailable(f"{self.url} answers {status} {response.reason}", status)
            target = response.getheader("Location")
            return self._foreign(f"it redirects to {target[:200]}" if target else f"it answers {status}")
        if is_temporary:
            return Unavailable(f"{self.url} answers {status}: {message}", status)
        if status in (401, 403):
            return ApiError(f"{self.url} refuses: {message}. {self._token_advice}".rstrip(". "), status)
        if message == "there is nothing at this address":
            return ApiError(f"{self.url} lacks this route. Check the address, or upgrade the server", status)
        return ApiError(message.removeprefix("query."), status)

    def _foreign(self, reason: str) -> ApiError:
        return ApiError(f"{self.url} does not answer as a wavewatch server does: {reason}. Check the address")
