"""Stores and finds what probes have read."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import zstandard
from sqlalchemy import Connection, bindparam, select

from wavewatch.app.captures.host import unpack_host
from wavewatch.app.captures.tables import evidence, probe_requests, stacks
from wavewatch.app.core.database import execute_rows
from wavewatch.app.core.schema import upsert
from wavewatch.model.host import HostContext
from wavewatch.model.messages import ProbeMessage, ProbeRequest
from wavewatch.model.probes import ProcessProbe, Profile, RankProbe, Thread

REQUEST_LASTS_S = 60
_Threads = tuple[tuple[Thread, ...], ...]
_FACTS = msgspec.json.Decoder(RankProbe)
_PROFILE = msgspec.json.Decoder(Profile)
_WAITING = select(probe_requests).where(probe_requests.c.requested_at >= bindparam("after"))
_EVIDENCE = ("job_id", "kind", "node_id", "process_key", "facts", "stack", "at")
_STORE = (
    f"INSERT INTO evidence ({', '.join(_EVIDENCE)}) {{rows}} "
    "ON CONFLICT (job_id, kind, node_id, process_key) "
    "DO UPDATE SET facts = excluded.facts, stack = excluded.stack, at = excluded.at"
)


class StoredProbe(NamedTuple):
    at: float
    probe: RankProbe


class PackedProbe(NamedTuple):
    node_id: int
    request: str | None
    ranks: dict[str, tuple[bytes, str]]  # by process key: the facts, and the digest of the threads
    threads: dict[str, bytes]
    counts: bytes | None
    profiles: dict[str, bytes]  # by process key


def pack_probe(node_id: int, message: ProbeMessage) -> PackedProbe:
    ranks, packed = {}, {}
    for probe in message.probe.ranks:
        threads = msgspec.json.encode([each.threads for each in (probe.own, *probe.children)])
        packed[digest := hashlib.sha256(threads).hexdigest()[:32]] = threads
        facts = msgspec.json.encode(_with_threads(probe, ((),) * (len(probe.children) + 1)))
        ranks[f"{message.boot}/{probe.own.pid}-{probe.start_ticks}"] = facts, digest
    counts = (
        zstandard.compress(msgspec.json.encode(message.probe.counts), 1) if message.probe.counts else None
    )
    profiles = {
        f"{message.boot}/{each.pid}-{each.start_ticks}": msgspec.json.encode(each)
        for each in message.probe.profiles
    }
    return PackedProbe(node_id, message.request, ranks, packed, counts, profiles)


def store_probes(
    db: Connection, at: float, probes: Sequence[PackedProbe], job_ids: Mapping[tuple[int, str], int]
) -> None:
    """`job_ids` is by node and process key. Any other process is left out."""
    rows: dict[tuple[int, str, int, str], tuple[bytes, str | None]] = {}
    packed = {}
    for probe in probes:
        for key, (facts, digest) in probe.ranks.items():
            if job_id := job_ids.get((probe.node_id, key)):
                rows[job_id, "rank", probe.node_id, key] = facts, digest
                packed[digest] = probe.threads[digest]
                if probe.counts:
                    rows[job_id, "counts", probe.node_id, ""] = probe.counts, None
        for key, profile in probe.profiles.items():
            if job_id := job_ids.get((probe.node_id, key)):
                rows[job_id, "profile", probe.node_id, key] = profile, None
    if not rows:
        return
    if packed:
        new = upsert(db, stacks)
        db.execute(
            new.on_conflict_do_update(index_elements=["digest"], set_={"used_at": new.excluded.used_at}),
            [
                {"digest": key, "threads": zstandard.compress(packed[key], 1), "used_at": at}
                for key in sorted(packed)
            ],
        )
    execute_rows(db, _STORE, evidence, _EVIDENCE, [(*key, *rows[key], at) for key in sorted(rows)])


def latest_probes(db: Connection, job_id: int) -> dict[tuple[int, str], StoredProbe]:
    """By node and process key."""
    c = evidence.c
    its = (c.job_id == job_id, c.kind == "rank")
    rows = db.execute(select(c.node_id, c.process_key, c.at, c.facts, c.stack).where(*its)).all()
    query = select(stacks.c.digest, stacks.c.threads).where(stacks.c.digest.in_(select(c.stack).where(*its)))
    threads = {
        digest: msgspec.json.decode(zstandard.decompress(packed), type=_Threads)
        for digest, packed in (db.execute(query) if rows else ())
    }
    return {
        (node_id, key): StoredProbe(at, _with_threads(_FACTS.decode(facts), threads[digest]))
        for node_id, key, at, facts, digest in rows
        if digest in threads  # else it has just been replaced
    }


def latest_profiles(db: Connection, job_id: int, since: float) -> dict[tuple[int, str], Profile]:
    """By node and process key."""
    c = evidence.c
    query = select(c.node_id, c.process_key, c.facts)
    rows = db.execute(query.where(c.job_id == job_id, c.kind == "profile", c.at >= since))
    return {(node_id, key): _PROFILE.decode(facts) for node_id, key, facts in rows}


def probed_counts(db: Connection, job_id: int, since: float, until: float = 1e18) -> HostContext | None:
    """The newest that has any. Else the newest, whose notes say why it has none."""
    c = evidence.c
    query = select(c.facts).where(c.job_id == job_id, c.kind == "counts", c.at.between(since, until))
    found = [unpack_host(packed) for packed in db.scalars(query.order_by(c.at.desc()).limit(4))]
    return next((each for each in found if each and each.communicators), next(iter(found), None))


def waiting_probes(db: Connection, now: float) -> dict[int, tuple[ProbeRequest, ...]]:
    waiting: dict[int, tuple[ProbeRequest, ...]] = defaultdict(tuple)
    for row in db.execute(_WAITING, {"after": now - REQUEST_LASTS_S}):
        asked = ProbeRequest(id=row.key, pid=row.pid, start_ticks=row.start_ticks, sample=bool(row.sample))
        waiting[row.node_id] += (asked,)
    return waiting


def _with_threads(probe: RankProbe, threads: _Threads) -> RankProbe:
    """`replace` would take a quarter of the time of judging a large job."""
    own, *children = (
        ProcessProbe(
            pid=p.pid,
            threads=its,
            steady=p.steady,
            cpu_percent=p.cpu_percent,
            io_bytes_per_s=p.io_bytes_per_s,
        )
        for p, its in zip((probe.own, *probe.children), threads, strict=True)
    )
    return RankProbe(own=own, start_ticks=probe.start_ticks, children=tuple(children), note=probe.note)
