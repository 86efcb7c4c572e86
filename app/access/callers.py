"""Who makes a request. Each route names the role that it needs in its signature."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy.exc import SQLAlchemyError

from wavewatch.app.access.cookies import read_cookie
from wavewatch.app.access.service import identify
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.errors import Forbidden, NotSignedIn
from wavewatch.app.core.roles import Caller, Role

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def address_of(request: Request) -> str:
    """uvicorn takes it from X-Forwarded-For only where FORWARDED_ALLOW_IPS names the proxy."""
    return request.client.host[:64] if request.client else "an unknown address"


def refuse_other_sites(request: Request) -> None:
    """Another site's page must not act with this browser's cookie."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin", "")
    own = site == "same-origin" if site else origin.partition("://")[2] == request.headers.get("host")
    if request.method not in ("GET", "HEAD") and not own:
        raise Forbidden("the request comes from another site")


def _caller(request: Request, context: Current, bearer: _Bearer) -> Caller:
    request.state.caller = caller = _identified(request, context, bearer)  # for an error's page
    if caller.role != "agent":  # a whole fleet enrols with one token, and at once
        request.app.state.request_rate.count(caller.token_id, context.now())
    return caller


def _identified(request: Request, context: Context, bearer: HTTPAuthorizationCredentials | None) -> Caller:
    if bearer:
        return identify(context, bearer.credentials, ("api", "node"))
    if cookie := read_cookie(request):
        refuse_other_sites(request)
        return identify(context, cookie, ("browser",))
    raise NotSignedIn("send a token, as `Authorization: Bearer TOKEN`")


def signed_in_caller(request: Request) -> Caller | None:
    """Only for the menu of an error's page."""
    if cookie := read_cookie(request):
        with suppress(NotSignedIn, SQLAlchemyError):
            return identify(request.app.state.context, cookie, ("browser",))
    return None


def _needs(role: Role, if_limited: Role | None = None) -> Callable[[Caller], Awaitable[Caller]]:
    """The check is async, since FastAPI would hand a plain function to a thread."""

    async def check(caller: Annotated[Caller, Depends(_caller)]) -> Caller:
        needed = if_limited if caller.scope.limited else role
        if needed is None:
            raise Forbidden("this is about the whole fleet, and you are limited to your own jobs")
        if not caller.has_role(needed):
            raise Forbidden(f"this needs the role {needed}, and the token's is {caller.role}")
        return caller

    return check


AnyCaller = Annotated[Caller, Depends(_caller)]
# These three refuse a caller who is limited to some owners.
Viewer = Annotated[Caller, Depends(_needs("viewer"))]
Operator = Annotated[Caller, Depends(_needs("operator"))]
Admin = Annotated[Caller, Depends(_needs("admin"))]
# These three let one in, so the route must pass `caller.scope` on.
Member = Annotated[Caller, Depends(_needs("viewer", if_limited="viewer"))]
Responder = Annotated[Caller, Depends(_needs("operator", if_limited="viewer"))]
AnyOperator = Annotated[Caller, Depends(_needs("operator", if_limited="operator"))]
Enroller = Annotated[Caller, Depends(_needs("agent"))]


async def _node_id(caller: Annotated[Caller, Depends(_needs("node"))]) -> int:
    assert caller.node_id is not None
    return caller.node_id


CallingNode = Annotated[int, Depends(_node_id)]
