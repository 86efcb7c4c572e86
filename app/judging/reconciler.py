"""Opens, updates, alerts and resolves incidents. Nothing else writes them.

Each subject's finding comes here by itself. What concerns several incidents is decided in `alerts.py`.
"""

import secrets
from collections.abc import Mapping

import msgspec
import zstandard
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, insert, select, update

from wavewatch.app.core.context import Context
from wavewatch.app.core.rows import insert_id
from wavewatch.app.core.schema import upsert
from wavewatch.app.delivery.service import announce, announce_end
from wavewatch.app.incidents.records import Alerting, IncidentRecord
from wavewatch.app.incidents.schemas import Incident, incident_fields
from wavewatch.app.incidents.tables import affected_jobs, incidents
from wavewatch.app.incidents.timeline import log, log_all
from wavewatch.app.judging.incident_changes import changed_columns, reopens
from wavewatch.app.judging.reports import Report, pack
from wavewatch.app.judging.triggers import ALERT
from wavewatch.app.work.queue import schedule
from wavewatch.diagnosis.detection import Level
from wavewatch.diagnosis.endings import Ending, Resolution
from wavewatch.diagnosis.labels import resolution_label
from wavewatch.diagnosis.wording import duration

_MAY_COME_BACK = ("went-on", "stopped", "recovered")
_NOT_NEWS = {"lasted_s", "progress_at", "alerting"}
_CHANGE = update(incidents).where(incidents.c.id == bindparam("incident"))
_ADD = insert(incidents)
_CAME_BACK = select(incidents.c.id).where(
    incidents.c.subject == bindparam("subject"),
    incidents.c.resolved_at.between(bindparam("after"), bindparam("now")),
    incidents.c.resolution.in_(_MAY_COME_BACK),
)


class Reconciler:
    """Works within one `timeline.writing`, so each change and its message share a transaction."""

    def __init__(self, context: Context, db: Connection) -> None:
        self._context, self._db, self._now = context, db, context.now()
        self._alerts_scheduled = False

    def found(self, known: IncidentRecord | None, report: Report) -> int | None:
        """`known` is the subject's incident. Gives the open one, if there is one."""
        level = report.finding.level
        if known and known.resolved_at is not None:
            if not reopens(known, report.finding):
                return None
            self.change(known.id, open_subject=None, open_scope=None)
            known = None
        if known is None:
            lasted_s = report.finding.lasted_s or 0
            values = report.columns(self._now, lasted_s, "") | {"since": self._now - lasted_s, "level": level}
            incident_id = self.open(report.subject, report.scope, values | _packed(report))
        else:
            incident_id = known.id
            self._update(known, report)
        if new := set(report.affected) - set(known.alerting.affected if known else ()):
            rows = [{"incident_id": incident_id, "job_id": job_id} for job_id in sorted(new)]
            self._db.execute(upsert(self._db, affected_jobs).on_conflict_do_nothing(), rows)
        return incident_id

    def not_found(self, known: IncidentRecord, ending: Ending | None) -> bool:
        """Whether it is over. With no ending, nothing shows that yet."""
        if ending is None:
            if known.alerting.due and not known.alerting.ending:
                self.change(known.id, alerting=replace(known.alerting, due=False))
            return False
        if known.resolved_at is not None:
            self.change(known.id, open_subject=None, open_scope=None)
            return True
        if ending.pause_s and known.folded_into is None:  # another's fault teaches nothing of this workload
            self.change(known.id, pause_s=max(ending.pause_s, known.pause_s or 0))
        if ending.alert and known.paged_at is None:
            log(self._db, known.id, self._now, "repeated", ending.alert)
            due = replace(known.alerting, due=True, held=None, ending=ending.resolution)
            self.change(known.id, alerting=due, summary=f"{known.summary} {ending.alert}")
            self.schedule_alerts()
            return False
        return self._resolve_when_stable(known, ending.resolution)

    def open(self, subject: str | None, scope: str, values: dict[str, object]) -> int:
        """A group has no subject."""
        subject, after = subject or f"{scope}:{secrets.token_hex(8)}", self._now - self._calm_s
        came_back = self._db.scalar(_CAME_BACK, {"subject": subject, "after": after, "now": self._now})
        values = {"suspect": b"null", "ranks": zstandard.compress(b"[]")} | values
        values |= {"subject": subject, "open_subject": subject, "open_scope": scope}
        values |= {"opened_at": self._now, "updated_at": self._now, "came_back": came_back is not None}
        incident_id = insert_id(self._db, _ADD, _stored(values))
        log(self._db, incident_id, self._now, "opened", str(values["summary"]))
        self.schedule_alerts()
        return incident_id

    def change(self, incident_id: int, /, **values: object) -> None:
        self._db.execute(_CHANGE, _stored(values) | {"incident": incident_id})

    def change_all(self, values: Mapping[int, Mapping[str, object]]) -> None:
        """By id, and the same columns for each."""
        self._db.execute(_CHANGE, [_stored(own) | {"incident": key} for key, own in values.items()])

    def hold(self, reasons: Mapping[int, str | None]) -> None:
        """By id: why it does not alert, if anything holds it back."""
        self.change_all({key: {"held": why} for key, why in reasons.items()})
        log_all(
            self._db,
            self._now,
            "held",
            {key: f"It sends no alert: {why}." for key, why in reasons.items() if why},
        )

    def log(self, incident_id: int, kind: str, text: str) -> None:
        log(self._db, incident_id, self._now, kind, text)

    def worsen(self, known: IncidentRecord, summary: str) -> None:
        """What gets worse is new, so an acknowledgement ends."""
        self.change(known.id, worsened_at=self._now, acknowledged_at=None, acknowledged_by=None)
        self.log(known.id, "worsened", summary)

    def alert(self, known: IncidentRecord) -> None:
        values = {"severity": known.alerting.severity, "alert_count": known.alert_count + 1}
        self._fire(known, paged_at=self._now, escalated_at=None, **values)
        self.log(known.id, "paged", f"The incident alerts{' again' * (known.paged_at is not None)}.")

    def escalate(self, known: IncidentRecord, why: str) -> None:
        values = {"paged_at": known.paged_at or self._now, "alert_count": known.alert_count or 1}
        unacknowledged = {"acknowledged_at": None, "acknowledged_by": None}
        self._fire(known, escalated_at=self._now, severity="critical", **values, **unacknowledged)
        self.log(known.id, "escalated", f"{why} It alerts as critical.")

    def resolve(
        self, known: IncidentRecord, resolution: Resolution, note: str | None = None, mute: bool = False
    ) -> None:
        """With `mute` it stays tracked, so that the same finding does not open it again at once."""
        released = {} if mute else {"open_subject": None, "open_scope": None}
        values = {"resolved_at": self._now, "updated_at": self._now, "resolution": resolution}
        self.change(known.id, alerting=None, **values, **released)
        self.log(known.id, "resolved", note or f"{resolution_label(resolution)}.")
        if (resolved := self._load(known.id)).paged_at is not None:
            announce(self._context, self._db, "resolved", resolved)
        elif known.job_id is not None:  # the job's owner may have heard of it while it was folded
            announce_end(self._context, self._db, resolved)
        self.schedule_alerts()

    def schedule_alerts(self) -> None:
        if not self._alerts_scheduled:
            schedule(self._db, ALERT, "", self._now)
            self._alerts_scheduled = True

    @property
    def _calm_s(self) -> float:
        return self._context.settings.timings.calm_s

    def _update(self, known: IncidentRecord, report: Report) -> None:
        finding, changed = report.finding, changed_columns(known, report, self._now)
        if changed.keys() - _NOT_NEWS:
            changed |= {"updated_at": self._now} | _packed(report)
        if changed.keys() - {"lasted_s"} or (changed and known.kind == "job"):
            self.change(known.id, **changed)
        if finding.level > known.level:
            self.worsen(known, finding.summary)
        elif changed.keys() & {"verdict", "suspect", "calm_since"}:
            self.log(known.id, "changed", finding.summary)
        if changed.keys() & {"alerting", "level", "folded_into", "calm_since", "cause"}:
            self.schedule_alerts()

    def _resolve_when_stable(self, known: IncidentRecord, resolution: Resolution) -> bool:
        """One that has come back before must stay well for a while, or it would flap."""
        if known.came_back and resolution in _MAY_COME_BACK:
            if known.calm_since is None:
                calm = replace(known.alerting, due=False)
                self.change(known.id, calm_since=self._now, updated_at=self._now, alerting=calm)
                waiting = f"It has come back before, so it stays open for {duration(self._calm_s)} more."
                self.log(known.id, "calm", f"{resolution_label(resolution)}. {waiting}")
                self.schedule_alerts()
            if self._now - (known.calm_since or self._now) < self._calm_s:
                return False
        self.resolve(known, resolution)
        return True

    def _fire(self, known: IncidentRecord, **values: object) -> None:
        self.change(known.id, updated_at=self._now, held=None, alerted_level=known.level, **values)
        announce(self._context, self._db, "firing", self._load(known.id))

    def _load(self, incident_id: int) -> Incident:
        row = self._db.execute(select(incidents).where(incidents.c.id == incident_id)).one()
        return Incident(**incident_fields(row, self._now))


def _packed(report: Report) -> dict[str, object]:
    return {"ranks": report.ranks} | (
        {"stacks": pack(report.finding.stacks)} if report.finding.stacks else {}
    )


def _stored(values: Mapping[str, object]) -> dict[str, object]:
    plain = {name: int(value) if isinstance(value, Level) else value for name, value in values.items()}
    return {name: msgspec.json.encode(v) if isinstance(v, Alerting) else v for name, v in plain.items()}
