"""Sets channels up, tests them, and reads their log."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, delete, func, select, update

from wavewatch.app.access import audit
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Conflict, Invalid, NotFound
from wavewatch.app.core.listing import Listing, Window, matching, page
from wavewatch.app.core.periods import ALWAYS, Period
from wavewatch.app.core.schema import Row, upsert
from wavewatch.app.delivery.channels import Channel, all_channels, from_options, stored_channels, unlocked
from wavewatch.app.delivery.checking import checked
from wavewatch.app.delivery.encryption import note_clear_copy, secret_columns
from wavewatch.app.delivery.matching import ChannelMatch, Recipient, describe
from wavewatch.app.delivery.outbox import add_delivery
from wavewatch.app.delivery.schemas import (
    ChannelChanges,
    ChannelSettings,
    ChannelSummary,
    Delivery,
    DeliveryState,
    SecretState,
)
from wavewatch.app.delivery.sending import try_to_send
from wavewatch.app.delivery.tables import channels, deliveries, recipients

_c = deliveries.c
_SHOWN = [column for column in _c if column.name not in ("message", "due_at")]
_SECRETS = {"pagerduty": {"secret"}, "webhook": {"url", "secret"}}  # of other kinds, only the address


def list_channels(context: Context) -> list[ChannelSummary]:
    with context.database.read() as db:
        return [_summary(context, db, each) for each in all_channels(context.settings, db).values()]


def get_channel(context: Context, name: str) -> ChannelSummary:
    with context.database.read() as db:
        return _summary(context, db, _find(context, db, name))


def set_channel(context: Context, actor: str, name: str, given: ChannelSettings) -> ChannelSummary:
    """A channel that is replaced keeps its waiting messages, so a wrong key can be mended."""
    _refuse_if_fixed(context, name)
    with context.database.write() as db:
        known = _for_update(db, name)
        if known and known.kind != given.kind:
            raise Conflict(f"{name} is a channel of another kind: remove it first")
        if known and given.target not in (None, known.target) and not given.url:
            raise Invalid("target: this only shows a part of the address. To change the address, give url")
        channel = known or Channel(name, given.kind, "")
        if given.target is None and given.model_fields_set & {"url", "secret"}:
            given = given.model_copy(update={"url": given.url, "secret": given.secret})  # both count as given
        return _save(context, db, actor, known, _changed(context, channel, given))


def change_channel(context: Context, actor: str, name: str, given: ChannelChanges) -> ChannelSummary:
    _refuse_if_fixed(context, name)
    with context.database.write() as db:
        known = _for_update(db, name) or _find(context, db, name)
        return _save(context, db, actor, known, _changed(context, known, given))


def remove_channel(context: Context, actor: str, name: str) -> None:
    _refuse_if_fixed(context, name)
    with context.database.write() as db:
        _find(context, db, name)
        db.execute(delete(channels).where(channels.c.name == name))
        db.execute(delete(recipients).where(recipients.c.channel == name))
        waiting = update(deliveries).where(_c.channel == name, _c.state == "waiting")
        db.execute(waiting.values(state="failed", error="the channel was removed", finished_at=context.now()))
        audit.note(db, context.now(), actor, "channel.removed", name)


def send_test(context: Context, actor: str, name: str) -> Delivery:
    """Once, at once, and ahead of what waits."""
    with context.database.write() as db:
        channel = _find(context, db, name)
        row = add_delivery(context, db, Recipient(name), "test", None, context.now())
        ours = update(deliveries).where(_c.id == row.id)
        # What stays in the log if the server stops now.
        db.execute(ours.values(state="failed", attempts=1, error="no answer yet", finished_at=context.now()))
        audit.note(db, context.now(), actor, "channel.tested", name)
    failure = try_to_send(context, channel, row)
    outcome = {"state": "failed" if failure else "delivered", "error": str(failure) if failure else None}
    with context.database.write() as db:
        db.execute(ours.values(outcome))
        return _delivery(db.execute(select(*_SHOWN).where(_c.id == row.id)).one())


def list_deliveries(
    context: Context,
    window: Window,
    channel: str | None = None,
    incident_id: int | None = None,
    state: tuple[DeliveryState, ...] = (),
    period: Period = ALWAYS,
) -> Listing[Delivery]:
    query = matching(select(*_SHOWN), (_c.channel, channel), (_c.incident_id, incident_id), (_c.state, state))
    query = query.where(*period.holds(_c.created_at))
    with context.database.read() as db:
        return page(db, query, _c.id, window, _delivery)


def _find(context: Context, db: Connection, name: str) -> Channel:
    channel = all_channels(context.settings, db).get(name)
    if channel is None:
        raise NotFound("there is no channel of that name")
    return channel


def _refuse_if_fixed(context: Context, name: str) -> None:
    if name in from_options(context.settings):
        raise Conflict(f"{name} comes from the server's options: change it there", field="name")


def _for_update(db: Connection, name: str) -> Channel | None:
    db.execute(select(channels.c.name).where(channels.c.name == name).with_for_update())
    return stored_channels(db, name).get(name)


def _changed(context: Context, stored: Channel, given: ChannelChanges) -> Channel:
    channel, named = unlocked(context.settings, stored), given.model_fields_set
    if channel.locked and named & {"url", "secret"}:
        if missing := sorted(_SECRETS.get(channel.kind, {"url"}) - named):
            raise Conflict(
                f"{missing[0]}: the stored one cannot be read without its key, so give it too",
                field=missing[0],
            )
        channel = replace(channel, url="", encrypted=None)
    values: dict[str, Any] = {"url": given.url or "", "secret": given.secret}
    values |= {"match": given.match or ChannelMatch(), "mail_to": given.mail_to or None}
    return replace(channel, **{name: value for name, value in values.items() if name in named})


def _save(
    context: Context, db: Connection, actor: str, known: Channel | None, new: Channel
) -> ChannelSummary:
    channel, settings = checked(context.settings, new), context.settings
    values: dict[str, object] = {"kind": channel.kind, "mail_to": channel.mail_to}
    values["matches"] = channel.match.model_dump_json(exclude_defaults=True).encode()
    if not channel.locked:
        values |= secret_columns(settings, channel)
        if values["encrypted"] is None:
            note_clear_copy(db)
        before = known and unlocked(settings, known)
        if not before or (before.url, before.secret) != (channel.url, channel.secret):
            values["log_after"] = _last_finished(db, channel.name)  # it is untried again
    if channel.locked:
        db.execute(update(channels).where(channels.c.name == channel.name).values(values))
    else:
        new_row = upsert(db, channels).values(name=channel.name, **values)
        db.execute(new_row.on_conflict_do_update(index_elements=["name"], set_=values))
    detail = f"{channel.name}: {channel.kind}, {channel.target}"
    if not channel.route.takes_everything:
        detail += f"; {describe(channel.route)}"
    audit.note(db, context.now(), actor, "channel.set", detail)
    return _summary(context, db, stored_channels(db, channel.name)[channel.name])


def _last_finished(db: Connection, name: str) -> int:
    """Messages that wait go to the new address, so they count for it."""
    waiting = db.scalar(select(func.min(_c.id)).where(_c.channel == name, _c.state == "waiting"))
    return int(waiting - 1 if waiting else db.scalar(select(func.max(_c.id))) or 0)


def _delivery(row: Row) -> Delivery:
    return Delivery(**row._asdict() | {"recipient": row.recipient or None})


def _summary(context: Context, db: Connection, channel: Channel) -> ChannelSummary:
    own, locked = _c.channel == channel.name, unlocked(context.settings, channel).locked
    queue = select(func.count(), func.min(_c.id), func.min(_c.created_at)).where(own, _c.state == "waiting")
    waiting, first, oldest = db.execute(queue).one()
    own &= _c.id > channel.log_after
    telling = select(_c.error).where(_c.id == first if waiting else own).order_by(_c.id.desc()).limit(1)
    kept: SecretState = "encrypted" if channel.encrypted else "option" if channel.fixed else "unencrypted"
    return ChannelSummary(
        name=channel.name,
        kind=channel.kind,
        target=channel.target,
        source="option" if channel.fixed else "api",
        waiting=waiting,
        oldest_waiting_at=oldest,
        error=locked or db.scalar(telling),
        delivered_at=db.scalar(select(func.max(_c.finished_at)).where(own, _c.state == "delivered")),
        match=channel.match,
        mail_to=channel.mail_to,
        secrets="key-missing" if locked else kept,
    )
