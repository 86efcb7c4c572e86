"""The agent's one connection to the server."""

import contextlib
import http.client
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from wavewatch.formats import packed_pulse
from wavewatch.formats.errors import FormatError
from wavewatch.model.messages import Credential, Enrolment, Reply
from wavewatch.private_files import write_private

_TIMEOUT_S = 8
_JSON_FOR_S = 3600
_LARGEST_REPLY = 2**20


class Unreachable(Exception):
    """A temporary failure: the call can be retried."""

    def __init__(self, reason: str, retry_after_s: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


class Rejected(Exception):
    """The server will never take this message."""


class Unauthorised(Unreachable):
    """The token is wrong. Messages are kept until it is fixed."""


class Connection:
    def __init__(self, url: str, timeout_s: float = _TIMEOUT_S) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"{url!r} is no server address such as http://host:8470")
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self.url, self._prefix = url, parts.path.rstrip("/")
        self._http = kind(parts.hostname, parts.port, timeout=timeout_s)
        self._lock = threading.Lock()

    def call(
        self, path: str, token: str, body: bytes | None = None, media: str = "application/json"
    ) -> bytes:
        with self._lock:
            try:
                status, retry_after, answer = self._exchange_twice(path, token, body, media)
            except (OSError, http.client.HTTPException, ValueError) as error:
                self._http.close()
                raise Unreachable(f"cannot reach {self.url}: {error}") from error
        if status < 300:
            return answer
        reason = f"{self.url} answers {status}: {answer[:300].decode(errors='replace')}"
        if status in (401, 403):
            raise Unauthorised(reason)
        if status in (400, 413, 422):
            raise Rejected(reason)
        raise Unreachable(reason, float(retry_after) if retry_after.isdecimal() else 0)

    def _exchange_twice(
        self, path: str, token: str, body: bytes | None, media: str
    ) -> tuple[int, str, bytes]:
        try:
            return self._exchange(path, token, body, media)
        except (ConnectionError, http.client.BadStatusLine):
            self._http.close()  # the server closed a connection that had been idle
            return self._exchange(path, token, body, media)

    def _exchange(self, path: str, token: str, body: bytes | None, media: str) -> tuple[int, str, bytes]:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": media}
        self._http.request("GET" if body is None else "POST", self._prefix + path, body, headers)
        response = self._http.getresponse()
        answer = response.read(_LARGEST_REPLY)
        if not response.isclosed():
            self._http.close()
        return response.status, response.getheader("Retry-After", ""), answer


class Uplink:
    """Trades the fleet's token for a credential of this node's own, and pushes with that."""

    def __init__(self, url: str, token: str, node: str, credential_file: Path | None = None) -> None:
        self._connection, self._token, self._file = Connection(url), token, credential_file
        self._enrolment = Enrolment(node=node)
        self._owner = f"{url} {node} "  # a saved credential is shown to no other server
        saved = _read(credential_file)
        self._credential = saved.removeprefix(self._owner) if saved.startswith(self._owner) else None
        self._saved, self._enrolling = self._credential, threading.Lock()
        self._json_until = 0.0

    def push(self, kind: str, body: bytes | None) -> Reply:
        """`body` is JSON. A pulse is sent packed, unless the server is of a release that refuses that."""
        if kind != "pulse" or body is None or time.monotonic() < self._json_until:
            return self._push(kind, body)
        try:
            return self._push(kind, packed_pulse.pack(body), packed_pulse.MEDIA_TYPE)
        except FormatError:  # from another release's spool
            return self._push(kind, body)
        except Rejected:
            reply = self._push(kind, body)
            self._json_until = time.monotonic() + _JSON_FOR_S
            return reply

    def _push(self, kind: str, body: bytes | None, media: str = "application/json") -> Reply:
        path, credential = f"/api/v1/agent/{kind}", self._credential or self._replace(None)
        try:
            answer = self._connection.call(path, credential, body, media)
        except Unauthorised:
            answer = self._connection.call(path, self._replace(credential), body, media)
        self._save()
        try:
            return msgspec.json.decode(answer, type=Reply)
        except msgspec.MsgspecError as error:
            raise Unreachable(f"{self._connection.url} does not answer as wavewatch does: {error}") from error

    def _replace(self, useless: str | None) -> str:
        """One thread enrols for all. The server would take a second for another machine with this name."""
        with self._enrolling:
            return self._credential if self._credential and self._credential != useless else self._enrol()

    def _enrol(self) -> str:
        try:
            answer = self._connection.call(
                "/api/v1/agent/enrol", self._token, msgspec.json.encode(self._enrolment)
            )
            self._credential = msgspec.json.decode(answer, type=Credential).token
        except (Rejected, msgspec.MsgspecError) as error:
            raise Unreachable(f"enrolment failed: {error}") from error
        self._save()
        return self._credential

    def _save(self) -> None:
        """After a full disk, the next push tries again: an agent that starts without it has to wait."""
        if self._file and (credential := self._credential) and credential != self._saved:
            with contextlib.suppress(OSError):
                write_private(self._file, (self._owner + credential).encode())
                self._saved = credential


def saved_credential(file: Path) -> tuple[str, str]:
    """The server's address, and the credential."""
    words = _read(file).split(" ")
    return words[0], words[-1]


def _read(file: Path | None) -> str:
    return file.read_text(errors="ignore") if file and file.exists() else ""
