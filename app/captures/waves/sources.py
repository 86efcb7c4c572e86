"""The source around a wave's line: what a person has supplied, or else what came with the capture."""

import hashlib

import msgspec
from sqlalchemy import ColumnElement, delete, select

from wavewatch.app.access import audit
from wavewatch.app.captures.tables import captures, supplied_sources
from wavewatch.app.captures.waves.schemas import SourceView, WaveDetail
from wavewatch.app.captures.waves.service import Opened, findings_of
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Invalid, NotFound
from wavewatch.app.core.schema import upsert
from wavewatch.formats.errors import FormatError
from wavewatch.formats.source_code import AROUND, excerpt, wanted_lines
from wavewatch.model.sources import SourceFile

_c = supplied_sources.c


def source_of(context: Context, opened: Opened, wave: WaveDetail) -> SourceView | None:
    """None where the binary names no line."""
    try:
        file, line, _ = _place(wave)
    except Invalid:
        return None
    with context.database.read() as db:
        stored = db.scalar(select(_c.source).where(_is_for(opened, file)))
    sent = (each for each in findings_of(context, opened.capture).source_files if each.file == file)
    source = msgspec.json.decode(stored, type=SourceFile) if stored else next(sent, SourceFile(file=file))
    near = range(line - AROUND, line + AROUND + 1)
    lines = {number: source.lines[number] for number in near if number in source.lines}
    left_out = (
        "only the lines around its rarest places were kept" if source.lines and not source.mismatch else None
    )
    return SourceView(
        file=file,
        line=line,
        lines=lines,
        supplied=source.supplied,
        mismatch=source.mismatch,
        problem=source.problem or (None if lines else left_out),
        removable=stored is not None,
    )


def supply(context: Context, actor: str, opened: Opened, wave: WaveDetail, content: bytes) -> None:
    """Keeps the lines around the capture's places in the wave's file, and drops the rest."""
    file, line, function = _place(wave)
    wanted = {line: function} | wanted_lines(findings_of(context, opened.capture).series).get(file, {})
    try:
        source = msgspec.json.encode(excerpt(file, content, wanted, supplied=True))
    except FormatError as error:
        raise Invalid(f"the file was not taken: {error}") from error
    capture_id = opened.capture.id
    with context.database.write() as db:
        if db.scalar(select(captures.c.id).where(captures.c.id == capture_id).with_for_update()) is None:
            raise NotFound(f"there is no capture {capture_id}")
        key = {"capture_id": capture_id, "file_digest": _digest(file)}
        new = upsert(db, supplied_sources).values(**key, source=source)
        db.execute(new.on_conflict_do_update(index_elements=list(key), set_={"source": source}))
        audit.note(db, context.now(), actor, "source.supplied", f"capture {capture_id}")


def remove(context: Context, actor: str, opened: Opened, wave: WaveDetail) -> None:
    with context.database.write() as db:
        if db.execute(delete(supplied_sources).where(_is_for(opened, _place(wave)[0]))).rowcount:
            audit.note(db, context.now(), actor, "source.removed", f"capture {opened.capture.id}")


def _place(wave: WaveDetail) -> tuple[str, int, str | None]:
    frame = wave.lanes[0].place.source if wave.lanes else None
    if frame is None or not frame.file or not frame.line:
        raise Invalid("the binary names no source line for this wave")
    return frame.file, frame.line, frame.function


def _is_for(opened: Opened, file: str) -> ColumnElement[bool]:
    return (_c.capture_id == opened.capture.id) & (_c.file_digest == _digest(file))


def _digest(file: str) -> str:
    return hashlib.sha256(file.encode(errors="replace")).hexdigest()
