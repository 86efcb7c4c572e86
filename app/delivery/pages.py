"""The page of channels, with their log."""

from typing import get_args

from fastapi import APIRouter, Request, Response

from wavewatch.app.access.callers import Admin
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.errors import Conflict, Problem
from wavewatch.app.core.forms import Filled, validated
from wavewatch.app.core.listing import NumberFilter, Paged, Window
from wavewatch.app.core.rendering import Nav, redirect, render
from wavewatch.app.core.roles import Caller
from wavewatch.app.delivery import forms, management, preview
from wavewatch.app.delivery.channels import Kind
from wavewatch.app.delivery.encryption import NOT_ENCRYPTED
from wavewatch.app.delivery.matching import Route, describe
from wavewatch.app.delivery.schemas import ChannelChanges, ChannelSettings, Trial

router = APIRouter()
NAV = Nav("Channels", "/channels", 140, "admin")


@router.get("/channels")
def channels_page(
    request: Request,
    context: Current,
    caller: Admin,
    window: Paged,
    channel: str | None = None,
    tested: NumberFilter = None,
    edit: str | None = None,
) -> Response:
    values: dict[str, object] = {"tested": tested}
    if edit:
        values |= {"editing": True, "typed": forms.as_form(management.get_channel(context, edit))}
    asked = {
        name: text for name in Trial.model_fields if (text := request.query_params.get(name, "").strip())
    }
    try:
        values["trial"] = asked and preview.try_case(context, validated(Trial, asked))
    except Problem as problem:
        values["trial_problem"] = problem
    return _render(request, context, caller, window, channel, 200, asked=asked, **values)


@router.post("/channels")
def save_channel(request: Request, context: Current, caller: Admin, form: Filled) -> Response:
    name = form.get("name", "")
    known = next((each for each in management.list_channels(context) if each.name == name), None)
    try:
        values = forms.read_channel(form, known)
        if known and "new" in form:
            raise Conflict(
                f"there is a channel {name} already: edit it, or choose another name", field="name"
            )
        if "editing" in form or (known and known.kind == form.get("kind")):
            management.change_channel(context, caller.name, name, validated(ChannelChanges, values))
        else:
            settings = validated(ChannelSettings, values | {"kind": form.get("kind")})
            management.set_channel(context, caller.name, name, settings)
    except Problem as problem:
        typed = {field: text for field, text in form.items() if field not in forms.SECRET_FIELDS}
        shown = {"problem": problem, "typed": typed, "editing": bool(known and "editing" in form)}
        return _render(request, context, caller, Window(), None, problem.status, **shown)
    return redirect("/channels")


@router.post("/channels/{name}/test")
def send_test(context: Current, caller: Admin, name: str) -> Response:
    return redirect(f"/channels?tested={management.send_test(context, caller.name, name).id}")


@router.post("/channels/{name}/remove")
def remove(context: Current, caller: Admin, name: str) -> Response:
    management.remove_channel(context, caller.name, name)
    return redirect("/channels")


def _render(
    request: Request,
    context: Context,
    caller: Caller,
    window: Window,
    channel: str | None,
    status: int = 200,
    **values: object,
) -> Response:
    return render(
        request,
        caller,
        "delivery/channels.html",
        status,
        channels=management.list_channels(context),
        log=management.list_deliveries(context, window, channel),
        chosen=channel,
        kinds=get_args(Kind),
        choices=forms.CHOICES,
        coverage=preview.coverage(context),
        takes=lambda channel: describe(Route(channel.name, channel.match, channel.mail_to)),
        not_encrypted=NOT_ENCRYPTED,
        **values,
    )
