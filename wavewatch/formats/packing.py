"""Findings as they travel and are stored: waves by column, in MessagePack, compressed with zstd."""

from dataclasses import replace
from itertools import islice

import msgspec
import zstandard

from wavewatch.formats.errors import FormatError
from wavewatch.formats.msgpack_sizes import check_counts
from wavewatch.model.common import Triple
from wavewatch.model.findings import Findings
from wavewatch.model.places import Wait
from wavewatch.model.waves import Cluster, Dispatch, LaneGroup, Wave, Workgroup

LARGEST_UNPACKED = 64 * 2**20
MOST_VALUES = 6_000_000  # a wave takes 12 to 22
MOST_RECORDS = 500_000  # places, frames, instructions, queues and events; a wave is none
_VERSION = 1


class _Columns(msgspec.Struct):
    """One dispatch. Each `*_counts` column says how many rows of the next level belong to a row."""

    cluster_coordinates: list[Triple | None]
    cluster_shapes: list[Triple | None]
    workgroup_counts: list[int]
    workgroup_coordinates: list[Triple | None]
    wave_counts: list[int]
    number: list[int | None]
    lanes: list[tuple[LaneGroup, ...]]
    active_mask: list[int | None]
    compute_unit: list[int | None]
    slot: list[int | None]
    held_by: list[Wait | None]
    exception: list[str | None]
    faulted_mask: list[int]
    changed_registers: list[int | None]


class _Packed(msgspec.Struct):
    version: int
    findings: Findings  # with no clusters
    columns: list[_Columns]  # for each dispatch of each look of each series


_WAVE_FIELDS = _Columns.__struct_fields__[5:]


def pack(findings: Findings) -> bytes:
    columns = [_columns(d) for series in findings.series for look in series.looks for d in look.dispatches]
    bare = _with_clusters(findings, [()] * len(columns))
    return zstandard.compress(msgspec.msgpack.encode(_Packed(_VERSION, bare, columns)))


def unpack(blob: bytes) -> Findings:
    try:
        raw = zstandard.ZstdDecompressor().stream_reader(blob).read(LARGEST_UNPACKED + 1)
        if len(raw) > LARGEST_UNPACKED:
            raise ValueError(f"they unpack to more than {LARGEST_UNPACKED >> 20} MiB")
        check_counts(raw, MOST_VALUES, MOST_RECORDS)
        packed = msgspec.msgpack.decode(raw, type=_Packed)
        if packed.version > _VERSION:
            raise ValueError(f"they have version {packed.version}, from a newer wavewatch")
        if not all(series.looks for series in packed.findings.series):
            raise ValueError("a process has no looks")
        return _with_clusters(packed.findings, [_clusters(columns) for columns in packed.columns])
    except (zstandard.ZstdError, msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise FormatError(f"the packed findings cannot be read: {error}") from error


def _with_clusters(findings: Findings, clusters: list[tuple[Cluster, ...]]) -> Findings:
    if len(clusters) != sum(len(look.dispatches) for series in findings.series for look in series.looks):
        raise ValueError("the columns do not match the dispatches")
    rest = iter(clusters)
    rebuilt = []
    for series in findings.series:
        looks = [
            replace(look, dispatches=tuple(replace(each, clusters=next(rest)) for each in look.dispatches))
            for look in series.looks
        ]
        rebuilt.append(replace(series, looks=tuple(looks)))
    return replace(findings, series=tuple(rebuilt))


def _columns(dispatch: Dispatch) -> _Columns:
    workgroups = [workgroup for cluster in dispatch.clusters for workgroup in cluster.workgroups]
    waves = [wave for workgroup in workgroups for wave in workgroup.waves]
    return _Columns(
        cluster_coordinates=[cluster.coordinate for cluster in dispatch.clusters],
        cluster_shapes=[cluster.shape for cluster in dispatch.clusters],
        workgroup_counts=[len(cluster.workgroups) for cluster in dispatch.clusters],
        workgroup_coordinates=[workgroup.coordinate for workgroup in workgroups],
        wave_counts=[len(workgroup.waves) for workgroup in workgroups],
        **{name: [getattr(wave, name) for wave in waves] for name in _WAVE_FIELDS},
    )


def _clusters(columns: _Columns) -> tuple[Cluster, ...]:
    if (sum(columns.wave_counts), sum(columns.workgroup_counts)) != (
        len(columns.number),
        len(columns.wave_counts),
    ):
        raise ValueError("the counts do not match the columns")
    rows = zip(*(getattr(columns, name) for name in _WAVE_FIELDS), strict=True)
    waves = (Wave(**dict(zip(_WAVE_FIELDS, row, strict=True))) for row in rows)
    workgroups = (
        Workgroup(coordinate=at, waves=tuple(islice(waves, count)))
        for at, count in zip(columns.workgroup_coordinates, columns.wave_counts, strict=True)
    )
    return tuple(
        Cluster(coordinate=at, shape=shape, workgroups=tuple(islice(workgroups, count)))
        for at, shape, count in zip(
            columns.cluster_coordinates, columns.cluster_shapes, columns.workgroup_counts, strict=True
        )
    )
