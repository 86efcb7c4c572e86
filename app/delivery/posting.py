"""Posts JSON, and judges the answer. No error names the address, which is often a secret itself."""

import base64
import contextlib
import http.client
import socket
import ssl
import threading
import time
import urllib.request
from urllib.parse import SplitResult, unquote, urlsplit

from wavewatch import __version__

TIMEOUT_S = 10.0
# These blame the message. Any other answer can change: a 404 during a roll-out, a 401 until a key is mended.
_HOPELESS = (400, 410, 413, 422)
_LONGEST_RETRY_AFTER_S = 900
_THROTTLED_S = 60


class DeliveryFailed(Exception):
    def __init__(self, reason: str, permanent: bool = False, wait_s: float = 0) -> None:
        super().__init__(reason)
        self.permanent, self.wait_s = permanent, wait_s


def post_json(url: str, body: bytes, headers: dict[str, str] | None = None) -> None:
    """Follows no redirect, and reads no answer's body."""
    parts = urlsplit(url)
    common = {"Content-Type": "application/json", "User-Agent": f"wavewatch/{__version__}"}
    try:
        status, retry_after = _exchange(
            parts, body, common | _login("Authorization", parts) | (headers or {})
        )
    except ssl.SSLCertVerificationError as error:
        raise DeliveryFailed("the receiver's certificate is not trusted") from error
    except (OSError, http.client.HTTPException, ValueError) as error:
        reason = getattr(error, "strerror", None) or "no valid answer in time"
        raise DeliveryFailed(f"cannot reach the receiver: {reason}") from error
    if not 200 <= status < 300:
        asked = retry_after.isascii() and retry_after.isdigit()
        wait_s = min(float(retry_after), _LONGEST_RETRY_AFTER_S) if asked else _THROTTLED_S * (status == 429)
        raise DeliveryFailed(f"the receiver answers {status}", status in _HOPELESS, wait_s)


def _exchange(parts: SplitResult, body: bytes, headers: dict[str, str]) -> tuple[int, str]:
    connection = _connection(parts)
    # The socket's timeout is for each read, and a receiver that drips its answer would never reach it.
    cut_at = time.monotonic() + 2 * TIMEOUT_S
    deadline = threading.Timer(2 * TIMEOUT_S, _cut, [connection])
    deadline.daemon = True
    deadline.start()
    try:
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        connection.request("POST", path, body, headers)
        with connection.getresponse() as answer:
            return answer.status, answer.getheader("Retry-After", "")
    except OSError:
        if time.monotonic() >= cut_at:  # our own cut can show as a reset
            raise TimeoutError from None
        raise
    finally:
        deadline.cancel()
        connection.close()


def _connection(parts: SplitResult) -> http.client.HTTPConnection:
    host = parts.hostname or ""
    if parts.scheme == "http":
        return http.client.HTTPConnection(host, parts.port or 80, timeout=TIMEOUT_S)
    proxy = urllib.request.getproxies().get("https")
    if not proxy or urllib.request.proxy_bypass(host):
        return http.client.HTTPSConnection(host, parts.port or 443, timeout=TIMEOUT_S)
    through = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    connection = http.client.HTTPSConnection(through.hostname or "", through.port or 80, timeout=TIMEOUT_S)
    connection.set_tunnel(host, parts.port or 443, _login("Proxy-Authorization", through))
    return connection


def _login(header: str, parts: SplitResult) -> dict[str, str]:
    if parts.username is None:
        return {}
    pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    return {header: f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _cut(connection: http.client.HTTPConnection) -> None:
    if sock := connection.sock:
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)
