"""What holds for the verdict on any looks."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.model.strategies import looks, quick
from wavewatch.diagnosis.findings import diagnose
from wavewatch.model.findings import Findings, Series

pytestmark = pytest.mark.synthetic


def judge(*series):
    return diagnose(Findings(series=(Series(looks=series),)))


def residents(look, name):
    return [each for dispatch in look.dispatches if dispatch.id == name for each in dispatch.residents()]


@quick
@given(looks(faults=True))
def test_one_look_shows_a_fault_or_nothing(look):
    for found in judge(look).dispatches:
        faulted = [each for each in residents(look, found.id) if each.wave.exception]
        assert found.verdict == ("faulted" if faulted else "unknown")
        assert not faulted or found.suspect_count == len(faulted)


@quick
@given(looks(), looks(), st.booleans())
def test_stuck_needs_the_same_waves_and_no_changed_register(earlier, later, same):
    earlier = later if same else earlier
    for found in judge(earlier, later).dispatches:
        before, after = residents(earlier, found.id), residents(later, found.id)
        if {each.key for each in before} != {each.key for each in after}:
            assert (found.verdict, found.suspects) == ("working", ())
        elif found.verdict == "stuck":
            assert {each.wave.changed_registers for each in after} - {None} == {0}


@quick
@given(looks(), looks(), st.booleans(), st.integers(0, 1), st.integers(0, 2))
def test_cutting_a_look_invents_neither_a_hang_nor_progress(earlier, later, same, which, kept):
    pair = [later if same else earlier, later]
    whole = {each.id: each.verdict for each in judge(*pair).dispatches}
    *rest, last = pair[which].dispatches
    last = [replace(last, clusters=last.clusters[:kept])] if kept else []
    pair[which] = replace(pair[which], dispatches=(*rest, *last), cut=True)
    for found in judge(*pair).dispatches:
        assert found.verdict != "stuck"
        assert found.verdict != "working" or whole[found.id] == "working"


@quick
@given(looks())
def test_the_report_is_whole(look):
    for found in judge(look, look).dispatches:
        waves = {(each.workgroup.coordinate, each.wave.number) for each in residents(look, found.id)}
        named = [(each.workgroup, each.wave) for each in found.suspects]
        assert set(named) <= waves
        assert len(set(named)) == len(named) == found.suspect_count
        assert sum(place.wave_count for place in found.places) == found.wave_count == len(waves)
        assert found.summary[0].isupper()
        assert found.summary.endswith(".")
        assert "None" not in found.summary
        assert " 0 waves" not in found.summary


@quick
@given(looks())
def test_the_order_of_clusters_changes_no_verdict_and_no_suspect(look):
    def outcome(each):
        return {
            d.id: (d.verdict, {(s.workgroup, s.wave) for s in d.suspects})
            for d in judge(each, each).dispatches
        }

    turned = tuple(replace(each, clusters=each.clusters[::-1]) for each in look.dispatches)
    assert outcome(replace(look, dispatches=turned)) == outcome(look)
