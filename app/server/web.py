"""Puts the web application together."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import NamedTuple

from fastapi import Depends, FastAPI, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wavewatch import __version__
from wavewatch.app.access.callers import signed_in_caller
from wavewatch.app.access.rates import RequestRate
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Overloaded
from wavewatch.app.core.failures import handle_failures, problem_response
from wavewatch.app.core.features import modules_named
from wavewatch.app.delivery.encryption import encrypt_stored
from wavewatch.app.ingest.endpoint import PULSE_PATH, Endpoint, endpoints
from wavewatch.app.server import description
from wavewatch.app.server.garbage import collect_regularly
from wavewatch.app.server.health import HealthCheck
from wavewatch.app.server.parameters import check_callers_query, check_query
from wavewatch.app.server.warming import warm_up
from wavewatch.app.work.runner import Runner

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]
LARGEST_FORM = 256 * 2**10  # or JSON; FastAPI reads and parses either before it checks the token
# These check the token first, and then read up to a limit of their own.
_LARGE_BODIES = re.compile(
    r"/upload|/captures/\d+/dispatches/.+/source|/api/v1/(uploads|captures|agent/[a-z]+)"
)


@asynccontextmanager
async def _lifespan(api: FastAPI) -> AsyncIterator[None]:
    runner = Runner(api.state.context)
    collector = asyncio.create_task(collect_regularly()) if api.state.background else None
    if api.state.background:
        runner.start()
        threading.Thread(target=warm_up, args=(api,), daemon=True).start()
    yield
    if collector:
        collector.cancel()
    await asyncio.to_thread(runner.stop)


def build_api() -> FastAPI:
    """It belongs to no server yet."""
    api = description.Api(
        title="wavewatch",
        version=__version__,
        description=description.ABOUT,
        generate_unique_id_function=description.operation_id,
        lifespan=_lifespan,
        openapi_url=None,
        docs_url=None,
        redoc_url=None,
    )
    checks = [Depends(check_callers_query)]
    for module in modules_named("routes"):
        description.note_roles(module.router)
        api.include_router(module.router, prefix="/api/v1", dependencies=checks, responses=description.ERRORS)
    for module in modules_named("pages"):
        api.include_router(module.router, include_in_schema=False)
    api.mount("/static", StaticFiles(directory=str(files("wavewatch") / "static")), name="static")
    handle_failures(api, signed_in_caller)

    @api.api_route(
        "/api/v1/openapi.json",
        methods=["GET", "HEAD"],
        dependencies=[Depends(check_query)],
        include_in_schema=False,
    )
    async def describe() -> JSONResponse:
        return JSONResponse(api.openapi())

    @api.get(
        "/healthz",
        tags=["health"],
        response_model=dict[str, str],
        responses={"5XX": description.ERRORS["5XX"]},
    )
    async def health() -> Response:
        """Needs no token. Answers 503 while the database takes no write within 3 s."""
        if await api.state.context.instance(HealthCheck).passes():
            return JSONResponse({"status": "ok"})
        # Not raised, since the handler of errors would wait for a thread.
        return problem_response(Overloaded("the database does not answer, or cannot write"))

    @api.get("/livez", include_in_schema=False)
    async def liveness() -> dict[str, str]:
        """It takes no thread, as even a static file does: all of them may wait for the database."""
        return {"status": "ok"}

    return api


class WebApp(NamedTuple):
    asgi: ASGIApp
    pulses: Endpoint


def build_app(context: Context, background: bool = True, unused_api: FastAPI | None = None) -> WebApp:
    """`background=False` leaves the work rows to another process. An API takes half a second to warm up."""
    encrypt_stored(context.settings, context.database)
    api, plain = unused_api or build_api(), endpoints(context)
    api.state.context, api.state.background, api.state.request_rate = context, background, RequestRate()

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Pulses are nearly all requests, and FastAPI's routing would double their cost.
        if scope.get("method") == "POST" and (endpoint := plain.get(scope["path"])):
            return await endpoint(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
                if not scope["path"].startswith("/static/"):
                    MutableHeaders(scope=message)["cache-control"] = "no-store"
            await send(message)

        return await api(scope, _limited(scope, receive), send_with_headers)

    return WebApp(app, plain[PULSE_PATH])


def _limited(scope: Scope, receive: Receive) -> Receive:
    if scope["type"] != "http" or _LARGE_BODIES.fullmatch(scope["path"]):
        return receive
    size = 0

    def check(length: int) -> None:
        if length > LARGEST_FORM:
            # While FastAPI reads a body, it turns any error but an HTTPException into a 400.
            raise HTTPException(413, f"the body is larger than {LARGEST_FORM >> 10} KiB")

    async def receive_some() -> Message:
        nonlocal size
        # Before reading, since a waiting request counts against the memory limit with its declared length.
        check(int(dict(scope["headers"]).get(b"content-length", 0)))
        message = await receive()
        size += len(message.get("body", b""))
        check(size)
        return message

    return receive_some
