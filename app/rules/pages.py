"""Rules and silences, with their forms."""

from fastapi import APIRouter, Request, Response

from wavewatch.app.access.callers import Operator, Viewer
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.errors import Invalid
from wavewatch.app.core.forms import Filled
from wavewatch.app.core.listing import Number, Paged, Window
from wavewatch.app.core.rendering import Nav, redirect, render
from wavewatch.app.core.roles import Caller
from wavewatch.app.rules import removed, service
from wavewatch.app.rules.forms import as_form, read_changes, read_form
from wavewatch.app.rules.schemas import NewRule, NewSilence, Rule

router = APIRouter()
NAV = (Nav("Rules", "/rules", 100), Nav("Silences", "/silences", 101))


@router.get("/rules")
def rules_page(request: Request, context: Current, caller: Viewer) -> Response:
    return _rules(request, context, caller, {})


@router.post("/rules")
def add_rule(request: Request, context: Current, caller: Operator, form: Filled) -> Response:
    try:
        service.add_rule(context, caller.name, read_form(NewRule, form))
    except Invalid as problem:
        return _rules(request, context, caller, form, problem)
    return redirect("/rules")


@router.get("/rules/{rule_id}")
def rule_page(request: Request, context: Current, caller: Operator, rule_id: Number) -> Response:
    rule = service.get_rule(context, rule_id)
    return _rules(request, context, caller, as_form(rule), editing=rule)


@router.post("/rules/{rule_id}")
def change_rule(
    request: Request, context: Current, caller: Operator, rule_id: Number, form: Filled
) -> Response:
    rule = service.get_rule(context, rule_id)
    try:
        service.replace_rule(context, caller.name, rule_id, read_changes(rule, form))
    except Invalid as problem:
        return _rules(request, context, caller, form, problem, rule)
    return redirect("/rules")


@router.post("/rules/{rule_id}/remove")
def remove_rule(context: Current, caller: Operator, rule_id: Number) -> Response:
    service.remove_rule(context, caller.name, rule_id)
    return redirect("/rules")


@router.post("/removed-rules/{removal_id}/restore")
def restore_rule(context: Current, caller: Operator, removal_id: Number) -> Response:
    removed.restore(context, caller.name, removal_id)
    return redirect("/rules")


@router.get("/silences")
def silences_page(
    request: Request, context: Current, caller: Viewer, window: Paged, expired: bool = False
) -> Response:
    """Parameters such as `job` fill the form in, for the link on an incident's page."""
    silences, form = service.list_silences(context, window, expired), request.query_params
    return render(request, caller, "rules/silences.html", silences=silences, expired=expired, form=form)


@router.post("/silences")
def add_silence(request: Request, context: Current, caller: Operator, form: Filled) -> Response:
    try:
        service.add_silence(context, caller.name, read_form(NewSilence, form))
    except Invalid as problem:
        values = {"silences": service.list_silences(context, Window(), False), "form": form}
        return render(request, caller, "rules/silences.html", 422, expired=False, problem=problem, **values)
    return redirect("/silences")


@router.post("/silences/{silence_id}/end")
def end_silence(context: Current, caller: Operator, silence_id: Number) -> Response:
    service.end_silence(context, caller.name, silence_id)
    return redirect("/silences")


def _rules(
    request: Request,
    context: Context,
    caller: Caller,
    form: dict[str, str],
    problem: Invalid | None = None,
    editing: Rule | None = None,
) -> Response:
    return render(
        request,
        caller,
        "rules/rules.html",
        422 if problem else 200,
        rules=service.list_rules(context),
        removed=removed.list_removed(context),
        file=service.file_status(context),
        defaults=context.settings.timings,
        form=form,
        problem=problem,
        editing=editing and editing.id,
        stored=as_form(editing) if editing else {},
    )
