"""The pages from a dispatch down to a wave."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from wavewatch.app.access.callers import Member, Responder
from wavewatch.app.captures.waves import service, sources
from wavewatch.app.captures.waves.routes import PREFIX, Dispatch
from wavewatch.app.captures.waves.schemas import WaveDetail
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.errors import Invalid, Problem, TooLarge
from wavewatch.app.core.listing import NumberFilter, Paged
from wavewatch.app.core.rendering import redirect, render
from wavewatch.app.core.roles import Caller
from wavewatch.model.sources import LARGEST_SOURCE

router = APIRouter(prefix=PREFIX)
_LARGEST_FORM = 2 * LARGEST_SOURCE


@router.get("")
def dispatch_page(request: Request, caller: Member, opened: Dispatch) -> Response:
    return _render(request, caller, opened, "dispatch")


@router.get("/suspect")
def go_to_suspect(request: Request, _: Member, opened: Dispatch) -> Response:
    """Lets a page link to the likeliest wave without unpacking the capture."""
    steps = [f"/workgroups/{wave.workgroup_id}/waves/{wave.id}" for wave in opened.dispatch.suspects[:1]]
    return redirect(_home(request) + "".join(steps))


@router.get("/waves")
def waves_page(
    request: Request, caller: Member, opened: Dispatch, window: Paged, place: NumberFilter = None
) -> Response:
    waves = service.list_waves(opened.wave_index, window, place)
    return _render(request, caller, opened, "waves", waves=waves, place=place)


@router.get("/clusters/{cluster}")
def cluster_page(request: Request, caller: Member, opened: Dispatch, cluster: str) -> Response:
    return _render(
        request, caller, opened, "cluster", cluster=service.get_cluster(opened.wave_index, cluster)
    )


@router.get("/workgroups/{workgroup}")
def workgroup_page(request: Request, caller: Member, opened: Dispatch, workgroup: str) -> Response:
    found = service.get_workgroup(opened.wave_index, workgroup)
    return _render(request, caller, opened, "workgroup", workgroup=found)


@router.get("/workgroups/{workgroup}/waves/{wave}")
def wave_page(
    request: Request, context: Current, caller: Member, opened: Dispatch, workgroup: str, wave: str
) -> Response:
    return _wave_page(request, context, caller, opened, service.get_wave(opened.wave_index, workgroup, wave))


@router.post("/workgroups/{workgroup}/waves/{wave}/source")
async def supply_source(
    request: Request, context: Current, caller: Responder, opened: Dispatch, workgroup: str, wave: str
) -> Response:
    found = await run_in_threadpool(service.get_wave, opened.wave_index, workgroup, wave)
    try:
        content = await _chosen_file(request)
        await run_in_threadpool(sources.supply, context, caller.name, opened, found, content)
    except (Invalid, TooLarge) as problem:
        return await run_in_threadpool(_wave_page, request, context, caller, opened, found, problem)
    return redirect(f"{_wave_path(request, found)}#source")


@router.post("/workgroups/{workgroup}/waves/{wave}/source/remove")
def remove_source(
    request: Request, context: Current, caller: Responder, opened: Dispatch, workgroup: str, wave: str
) -> Response:
    found = service.get_wave(opened.wave_index, workgroup, wave)
    sources.remove(context, caller.name, opened, found)
    return redirect(f"{_wave_path(request, found)}#source")


async def _chosen_file(request: Request) -> bytes:
    """Reads the body only now, so that nobody without the role can fill the disk."""
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > _LARGEST_FORM:
        raise TooLarge(f"the file was not taken: it is larger than {LARGEST_SOURCE >> 20} MiB")
    async with request.form(max_files=1, max_fields=4) as form:
        if not isinstance(file := form.get("file"), UploadFile) or not file.filename:
            raise Invalid("choose a file")
        return await file.read(LARGEST_SOURCE + 1)


def _wave_page(
    request: Request,
    context: Context,
    caller: Caller,
    opened: service.Opened,
    wave: WaveDetail,
    problem: Problem | None = None,
) -> Response:
    return _render(
        request,
        caller,
        opened,
        "wave",
        status=problem.status if problem else 200,
        wave=wave,
        here=_wave_path(request, wave),
        siblings=service.get_workgroup(opened.wave_index, wave.summary.workgroup_id).waves,
        source=sources.source_of(context, opened, wave),
        source_problem=problem and str(problem),
    )


def _wave_path(request: Request, wave: WaveDetail) -> str:
    return f"{_home(request)}/workgroups/{wave.summary.workgroup_id}/waves/{wave.summary.id}"


def _home(request: Request) -> str:
    return PREFIX.format(**request.path_params)


def _render(request: Request, caller: Caller, opened: service.Opened, page: str, **values: Any) -> Response:
    return render(
        request,
        caller,
        f"waves/{page}.html",
        capture=opened.capture,
        dispatch=opened.dispatch,
        home=_home(request),
        unit="SM" if opened.dispatch.vendor == "nvidia" else "Compute unit",
        **values,
    )
