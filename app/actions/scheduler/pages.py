"""The page of the actions, with their settings."""

from fastapi import APIRouter, Request, Response

from wavewatch.app.access.callers import Admin, Operator, Viewer
from wavewatch.app.actions.scheduler import service
from wavewatch.app.actions.scheduler.settings import ActionSettings
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.errors import Invalid
from wavewatch.app.core.forms import Filled
from wavewatch.app.core.listing import Paged, Window
from wavewatch.app.core.rendering import Nav, environment, redirect, render
from wavewatch.app.core.scope import Scope
from wavewatch.app.incidents.action_list import Action, list_actions
from wavewatch.app.incidents.action_log import ActionState
from wavewatch.app.rules.forms import read_form

router = APIRouter()
NAV = (Nav("Actions", "/actions", 102),)


def _latest_action(context: Context, scope: Scope, incident_id: int) -> Action | None:
    return next(iter(list_actions(context, scope, Window(limit=1), incident_id=incident_id).items), None)


environment().globals["latest_action_of"] = _latest_action  # for incidents/actions.html


@router.get("/actions")
def actions_page(
    request: Request, context: Current, caller: Viewer, window: Paged, state: ActionState | None = None
) -> Response:
    actions = list_actions(context, caller.scope, window, state=state)
    return render(
        request, caller, "actions/list.html", summary=service.status(context), actions=actions, state=state
    )


@router.get("/actions/settings")
def settings_page(request: Request, context: Current, caller: Admin) -> Response:
    status = service.status(context)
    form = {name: value if isinstance(value, str) else f"{value:.12g}" for name, value in status.settings}
    return render(request, caller, "actions/settings.html", summary=status, form=form, problem=None)


@router.post("/actions/settings")
def save_settings(request: Request, context: Current, caller: Admin, form: Filled) -> Response:
    try:
        service.change_settings(context, caller.name, read_form(ActionSettings, form))
    except Invalid as problem:
        summary = service.status(context)
        return render(
            request, caller, "actions/settings.html", 422, summary=summary, form=form, problem=problem
        )
    return redirect("/actions")


@router.post("/actions/start")
def start_again(context: Current, caller: Admin) -> Response:
    service.start_again(context, caller.name)
    return redirect("/actions")


@router.post("/nodes/{name}/resume")
def resume_node(context: Current, caller: Operator, name: str) -> Response:
    service.resume_by_hand(context, caller.name, name)
    return redirect(f"/nodes/{name}")
