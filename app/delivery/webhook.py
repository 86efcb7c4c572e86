"""Posts a message as JSON, signed if there is a secret."""

import hashlib
import hmac
import http.client
from urllib.parse import urlsplit

from wavewatch import __version__

_TIMEOUT_S = 10


class DeliveryFailed(Exception):
    def __init__(self, reason: str, permanent: bool = False) -> None:
        super().__init__(reason)
        self.permanent = permanent


def post(url: str, body: bytes, delivery_id: int, secret: str | None, now: float) -> None:
    """No error names the address, which is often a secret itself."""
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"wavewatch/{__version__}",
        "Wavewatch-Delivery": str(delivery_id),
    }
    if secret:
        signed = hmac.new(secret.encode(), b"%d.%b" % (now, body), hashlib.sha256).hexdigest()
        headers["Wavewatch-Signature"] = f"t={int(now)},v1={signed}"
    try:
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        connection = kind(parts.hostname or "", parts.port, timeout=_TIMEOUT_S)
        try:
            connection.request(
                "POST", (parts.path or "/") + (f"?{parts.query}" if parts.query else ""), body, headers
            )
            status = connection.getresponse().status
        finally:
            connection.close()
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise DeliveryFailed(getattr(error, "strerror", None) or type(error).__name__) from error
    if status >= 300:
        raise DeliveryFailed(
            f"the receiver answers {status}", permanent=status < 500 and status not in (408, 429)
        )
