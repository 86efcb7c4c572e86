"""Cookies, which no script reads and, under HTTPS, no plain connection carries."""

from urllib.parse import urlsplit

from fastapi import Request, Response


def read_cookie(request: Request, purpose: str = "") -> str:
    return request.cookies.get(_name(request, purpose), "")


def set_cookie(request: Request, response: Response, value: str, life_s: int, purpose: str = "") -> None:
    """A life of 0 removes it. It is Lax, so that the link in an alert arrives signed in."""
    name = _name(request, purpose)
    response.set_cookie(name, value, life_s, httponly=True, samesite="lax", secure=_is_https(request))


def _name(request: Request, purpose: str) -> str:
    """Browsers share cookies between the ports of a host, and a demo may run beside a real server."""
    port = request.headers.get("host", "").rpartition(":")[2]
    prefix = "__Host-" if _is_https(request) else ""  # which no other host of the domain can set
    return f"{prefix}wavewatch{purpose}" + (f"_{port}" if port.isascii() and port.isdecimal() else "")


def _is_https(request: Request) -> bool:
    """A proxy that ends TLS may not say so, but the public address does."""
    public = urlsplit(request.app.state.context.settings.public_url)
    if public.scheme == "https" and public.netloc.lower() == request.headers.get("host", "").lower():
        return True
    return "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
