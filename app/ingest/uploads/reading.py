"""Reads and judges one upload. This runs only in the child process."""

import hashlib
import tempfile
from dataclasses import replace
from pathlib import PurePosixPath
from typing import IO

from wavewatch.app.core.errors import TooLarge
from wavewatch.app.ingest.outcomes import outcome_of
from wavewatch.app.ingest.uploads.form import split_form
from wavewatch.app.ingest.uploads.schemas import LONGEST_NAME, ReadRequest, ReadUpload
from wavewatch.diagnosis.findings import diagnose
from wavewatch.diagnosis.wording import count
from wavewatch.formats.packing import pack, unpack
from wavewatch.loading.files import load
from wavewatch.model.common import SEVERITIES
from wavewatch.model.findings import Findings
from wavewatch.model.verdicts import Diagnosis

# The server decodes a diagnosis for each of its pages.
MOST_EVENTS = 1000
_LARGEST_DIAGNOSIS = 16 * 2**20
_MOST_TERMS = 1000


def read_upload(request: ReadRequest, body: IO[bytes]) -> ReadUpload:
    """Raises FormatError or Problem."""
    labels, files_digest = request.labels, None
    if request.form_type is None:
        findings = unpack(body.read())
        names = [each.name for each in findings.files]
        names += [source for series in findings.series for source in series.sources]
    else:
        with tempfile.TemporaryDirectory() as folder:
            form = split_form(body, request.form_type, folder, request.limits.files, labels)
            body.truncate(0)  # frees its disk space for what is unpacked
            labels, names, files_digest = form.labels, form.names, form.digest()
            findings = load(form.paths, form.names, request.limits)
    diagnosis = diagnose(findings, request.collectives, request.counters_busy)
    columns = outcome_of(_with_fewer_events(diagnosis))
    columns["counters_busy"] = request.counters_busy
    if len(columns["diagnosis"]) > _LARGEST_DIAGNOSIS:
        raise TooLarge(f"the result is larger than {_LARGEST_DIAGNOSIS >> 20} MiB: send fewer files at once")
    digest = hashlib.sha256(pack(findings) + bytes(request.counters_busy)).hexdigest()
    # Only the pages of waves read findings again.
    columns["findings"] = pack(
        Findings(origin=findings.origin, series=findings.series, source_files=findings.source_files)
    )
    del findings
    unpack(columns["findings"])  # refuses more waves than those pages may unpack
    return ReadUpload(
        labels=labels,
        default_name=_default_name(names),
        files_digest=files_digest,
        findings_digest=digest,
        terms=_terms(diagnosis),
        columns=columns,
    )


def _default_name(names: list[str]) -> str | None:
    """Of several files, the folder or the archive that holds them all, or else the first by name."""
    paths = sorted({PurePosixPath(name) for name in names})
    if not paths:
        return None
    first, last = paths[0], paths[-1]
    if first == last:
        return first.name[:LONGEST_NAME] or None
    shared = next((each.name for each in first.parents if each in last.parents), "")
    return shared[:LONGEST_NAME] or f"{first.name[:150]} and {count(len(paths) - 1, 'more file')}"


def _terms(diagnosis: Diagnosis) -> frozenset[tuple[str, str]]:
    codes = {
        (kind, code)
        for event in diagnosis.events
        for kind, code in ((event.kind, event.code), *((f.kind, f.code) for f in event.follow_ups))
        if kind in ("xid", "sxid") and code is not None
    }
    jobs = [("job", job[:LONGEST_NAME]) for job in diagnosis.jobs[:_MOST_TERMS]]
    return frozenset(jobs + [(kind, str(code)) for kind, code in sorted(codes)[:_MOST_TERMS]])


def _with_fewer_events(diagnosis: Diagnosis) -> Diagnosis:
    events = diagnosis.events
    if len(events) <= MOST_EVENTS:
        return diagnosis
    worst = sorted(range(len(events)), key=lambda index: SEVERITIES.index(events[index].severity))
    note = f"Of {len(events):,} events, the server keeps the {MOST_EVENTS:,} most severe."
    kept = tuple(events[index] for index in sorted(worst[:MOST_EVENTS]))
    return replace(diagnosis, events=kept, notes=(note, *diagnosis.notes))
