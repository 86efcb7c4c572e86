from fastapi import APIRouter

from wavewatch.app.access.callers import Operator, Viewer
from wavewatch.app.core.context import Current
from wavewatch.app.core.errors import NotFound
from wavewatch.app.core.listing import AnyOf, Listing, MaybePaged, Number, Paged, page_of
from wavewatch.app.rules import removed, schemas, service
from wavewatch.app.rules.schemas import ReadOnly, Rule, RulesFile, Silence, SilenceKind, SilenceState

router = APIRouter(tags=["rules"])


class NewRule(schemas.NewRule):
    id: ReadOnly = None
    source: ReadOnly = None
    created_by: ReadOnly = None
    created_at: ReadOnly = None


class NewSilence(schemas.NewSilence):
    id: ReadOnly = None
    source: ReadOnly = None
    state: ReadOnly = None
    created_by: ReadOnly = None


@router.get("/rules")
def list_rules(context: Current, _: Viewer, window: MaybePaged) -> Listing[Rule]:
    """All of them, in the order in which they apply: the API's newest first, then the file's."""
    return page_of(service.list_rules(context), window)


@router.post("/rules", status_code=201)
def add_rule(context: Current, caller: Operator, rule: NewRule) -> Rule:
    return service.add_rule(context, caller.name, rule)


@router.get("/rules/{rule_id}")
def get_rule(context: Current, _: Viewer, rule_id: Number) -> Rule:
    return service.get_rule(context, rule_id)


@router.put("/rules/{rule_id}")
def replace_rule(context: Current, caller: Operator, rule_id: Number, rule: NewRule) -> Rule:
    """Replaces it whole, and takes what GET gives. It keeps its place in the order."""
    return service.replace_rule(context, caller.name, rule_id, rule)


@router.delete("/rules/{rule_id}", status_code=204)
def remove_rule(context: Current, caller: Operator, rule_id: Number) -> None:
    service.remove_rule(context, caller.name, rule_id)


@router.post("/rules/{rule_id}/restoration")
def restore_rule(context: Current, caller: Operator, rule_id: Number) -> Rule:
    """Brings back a rule that was removed in the last 30 days, with its id and its place in the order."""
    return removed.restore(context, caller.name, removed.removal_of(context, rule_id))


@router.get("/rules-file")
def get_rules_file(context: Current, _: Viewer) -> RulesFile:
    """When the file of `--rules` last changed, and what is wrong with it."""
    status = service.file_status(context)
    if status is None:
        raise NotFound("the server runs without --rules")
    return status


@router.get("/silences")
def list_silences(
    context: Current,
    _: Viewer,
    window: Paged,
    expired: bool | None = None,
    state: AnyOf[SilenceState] = (),
    kind: AnyOf[SilenceKind] = (),
) -> Listing[Silence]:
    """Newest first. Nodes in maintenance, and ignored workloads, are among them."""
    return service.list_silences(context, window, expired, state, kind)


@router.post("/silences", status_code=201)
def add_silence(context: Current, caller: Operator, silence: NewSilence) -> Silence:
    """Stops alerts. The incidents stay visible."""
    return service.add_silence(context, caller.name, silence)


@router.delete("/silences/{silence_id}")
def end_silence(context: Current, caller: Operator, silence_id: Number) -> Silence:
    """Ends it now, and keeps the record."""
    return service.end_silence(context, caller.name, silence_id)
