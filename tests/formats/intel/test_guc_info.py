"""Reading guc_info, whole and damaged."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.command import wavewatch
from tests.formats.intel.texts import PREAMBLE, WAITING, block, group_of_three, guc_info, judged
from wavewatch.diagnosis.findings import diagnose
from wavewatch.formats.errors import FormatError
from wavewatch.formats.intel import coredump, fdinfo
from wavewatch.formats.intel.guc_info import is_guc_info, parse
from wavewatch.model.findings import Findings, Series

pytestmark = pytest.mark.synthetic


def test_groups_have_positions_with_gaps_and_their_primarys_properties():
    (look,) = parse(guc_info(block(0, name="bcs", flags=0x73), group_of_three(), block(20)))
    assert [(q.id, q.kind, q.kernel_owned) for q in look.queues] == [
        (0, "copy", True),
        (20, "compute", False),
    ]
    (group,) = look.queue_groups
    assert [(queue.id, queue.position) for queue in group.queues] == [(7, 0), (8, 1), (12, 15)]
    assert (group.primary, group.engine_mask, group.timeslice_us, look.cut) == (7, 0xF, 2000, False)


def test_secondaries_outlive_their_primary():
    (group,) = parse(guc_info(block(3, group=(9, 2)), block(4, group=(9, 1))))[0].queue_groups
    assert (group.primary, [queue.id for queue in group.queues], group.timeslice_us) == (9, [4, 3], None)


def test_a_parallel_queue_counts_once_with_its_first_context():
    (look,) = parse(guc_info(block(4, width=3), block(5)))
    assert [(queue.id, queue.finished_seqno) for queue in look.queues] == [(4, "41"), (5, "41")]


@pytest.mark.parametrize("preamble", [PREAMBLE, ""])
@pytest.mark.parametrize("width", [1, 2])
def test_two_reads_in_one_file_are_two_looks(tmp_path, preamble, width):
    text = preamble + block(4, width=width, **WAITING)
    result = judged(tmp_path, f"{text}$ sleep 30; cat guc_info\n{text}")
    assert (result.verdict, result.processes[0].look_count) == ("stuck", 2)


def test_a_long_recording_is_judged_by_its_end(tmp_path):
    result = judged(tmp_path, block(4) * 500 + block(4, **WAITING) * 2)
    assert (result.verdict, result.notes) == (
        "stuck",
        ("look0: only the last 100 of its 502 snapshots are kept.",),
    )


def test_two_gts_in_one_file_are_one_look(tmp_path):
    both = guc_info(block(1, **WAITING)) + guc_info(block(1, name="vcs", context=0x900000))
    assert judged(tmp_path, both).verdict == "unknown"
    result = judged(tmp_path, both, both)
    assert [(each.queues[0].kind, each.verdict) for each in result.queues] == [
        ("compute", "stuck"),
        ("video", "clear"),
    ]


def test_a_gt_with_no_queues_is_not_cut(tmp_path):
    assert judged(tmp_path, PREAMBLE).notes == ("look0: it lists no queues.",)
    assert "is cut" in judged(tmp_path, PREAMBLE[:120]).notes[0]


def test_a_cut_gives_no_wrong_value_and_no_false_alarm():
    text = guc_info(group_of_three(last=WAITING | {"state": 0x23}))
    (whole,) = parse(text)
    truth = {queue.id: queue for queue in whole.queue_groups[0].queues}
    for end in range(len(PREAMBLE), len(text)):
        (look,) = parse(text[:end])
        for queue in (*look.queues, *(q for group in look.queue_groups for q in group.queues)):
            for name in ("read_index", "write_index", "finished_seqno", "run_ticks", "position"):
                assert getattr(queue, name) in (None, getattr(truth[queue.id], name)), end
        # Only a cut where a block can end is beyond telling.
        last_line = text[:end].rstrip().rpartition("\n")[2].strip()
        assert look.cut or last_line.startswith(("Flags: 0", "Multi queue position: ", "g2h")), end
        for looks in ((whole, look), (look, whole), (look, look)):
            assert diagnose(Findings(series=(Series(looks=looks),))).verdict in ("clear", "unknown"), end


def test_a_cut_file_still_shows_the_stuck_queue(tmp_path):
    text = guc_info(block(1, **WAITING), block(2))
    result = judged(tmp_path, text, text[:-150])
    assert (result.verdict, result.notes) == ("stuck", ("look1: the file is cut, so queues may be missing.",))


def test_a_cut_file_is_never_clear(tmp_path):
    assert judged(tmp_path, guc_info(block(1)) + "GuC I").verdict == "unknown"


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (block(7, group=(7, 0)) + block(8, group=(7, 0)), "two queues at one position"),
        (block(8, group=(7, 64)), "position 64"),
    ],
)
def test_an_impossible_group_is_refused_with_its_cause(tmp_path, blocks, message):
    (tmp_path / "guc_info").write_text(guc_info(blocks))
    result = wavewatch("diagnose", tmp_path / "guc_info")
    assert result.returncode == 2
    assert message in result.stderr


def test_the_guc_info_of_i915_is_not_taken_for_xes():
    assert not is_guc_info("GuC firmware: i915/tgl_guc_70.bin\nGuC status 0x8003f0ec:\nCT enabled\n")


LINES = [
    *guc_info(group_of_three(), block(4, width=2)).splitlines(),
    *("**** Xe Device Coredump ****", "**** VM state ****", "[0].length: 0x4", "[0].data: z"),
    *("Process: a [1]", "Snapshot time: 1.5", "Reason: x", "IPEHR: 0x0", "IP ver: 1", "PCI ID: 0x1"),
    *("drm-driver: xe", "drm-pdev: x", "drm-client-id: 1", "drm-cycles-ccs: 1", "drm-total-cycles-ccs: 1"),
]
VALUES = st.sampled_from(["", "-1", "0x", "9" * 20, "9" * 5000, "²", "99999999999.0"])
SPOILT = st.builds(lambda line, value: f"{line.partition(':')[0]}: {value}", st.sampled_from(LINES), VALUES)


@settings(max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(LINES) | SPOILT | st.just("GuC ID: 7"), max_size=40).map("\n".join))
def test_scrambled_text_is_read_or_refused_as_a_format_error(text):
    client = fdinfo.parse(text)
    assert client is None or client.id >= 0
    try:
        looks = (*parse(text), *(each.look for each in coredump.parse(text)))
    except FormatError:
        return
    assert diagnose(Findings(series=(Series(looks=looks),))).summary
