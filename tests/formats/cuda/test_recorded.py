"""The dumps recorded on an H100, through the real command."""

import gzip
import shutil

import pytest

from tests.command import wavewatch, wavewatch_json
from tests.formats.cuda.truth import TRUTH
from tests.needs import program, shared
from wavewatch.diagnosis.findings import diagnose
from wavewatch.loading.files import load


def check_cluster(result, dispatch, suspect):
    assert result["summary"] == (
        "Wave 1 of workgroup (5,2,0) in cluster (2,1,0) spins at workloads.cu:33 in missed_cluster_barrier, "
        "and 15 waves of its cluster wait for it."
    )
    assert dispatch["kernel"] == "missed_cluster_barrier(int volatile*, int*)"
    sizes = [dispatch[f"{level}_size"] for level in ("grid", "cluster", "workgroup")]
    assert sizes == [[1024, 4, 1], [256, 2, 1], [128, 1, 1]]
    assert (suspect["cluster"], suspect["workgroup_in_cluster"], suspect["line"]) == (
        [2, 1, 0],
        [1, 0, 0],
        33,
    )
    assert states(dispatch) == [(1, "polling"), (15, "at the cluster barrier")]


def check_barrier(result, dispatch, suspect):
    assert (dispatch["cluster_size"], suspect["cluster"]) == (None, None)
    assert states(dispatch) == [(1, "polling"), (7, "at a barrier")]


def check_two(result, dispatch, suspect):
    found = [(each["kernel"].partition("(")[0], each["verdict"]) for each in result["dispatches"]]
    assert found == [("spin_on_flag", "stuck"), ("missed_barrier", "stuck")]


def check_divergent(result, dispatch, suspect):
    assert (suspect["lanes"], suspect["line"]) == ([7], 63)
    assert result["summary"].endswith("and 31 other lanes of its wave wait for it.")


def check_triton(result, dispatch, suspect):
    assert states(dispatch) == [(1, "polling"), (3, "at a barrier")]


def check_nccl_rank0(result, dispatch, suspect):
    assert [frame["function"].partition("(")[0] for frame in suspect["call_stack"]] == [
        "ncclDevFunc_AllReduce_Sum_f32_RING_SIMPLE",
        "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
    ]
    assert dispatch["cluster_size"] is None
    assert "up to 2 registers changed in 2 waves" in dispatch["evidence"][-1]


def check_counting(result, dispatch, suspect):
    assert (dispatch["suspect_count"], len(dispatch["suspects"])) == (8448, 256)
    # The count of polls is in a uniform register, and each lane has a copy.
    assert "up to 2 registers changed in 8,448 waves" in dispatch["evidence"][-1]


def check_idle(result, dispatch, suspect):
    assert "and 15 more waves spin" in result["summary"]


def check_assert(result, dispatch, suspect):
    assert (suspect["lanes"], suspect["line"], suspect["reason"]) == ([5], 69, "failed assertion")


DETAILS = {
    "cluster": check_cluster,
    "barrier": check_barrier,
    "two": check_two,
    "divergent": check_divergent,
    "triton": check_triton,
    "nccl-rank0": check_nccl_rank0,
    "counting": check_counting,
    "idle": check_idle,
    "assert": check_assert,
}


def states(dispatch):
    return [(place["wave_count"], place["state"]) for place in dispatch["places"]]


@pytest.mark.parametrize("name", TRUTH)
def test_ground_truth(recorded, name):
    looks = (1,) if name in ("assert", "nccl-rank1") else (1, 2)
    result = wavewatch_json("diagnose", *(recorded(f"{name}.{look}") for look in looks))
    verdict, wave_count, suspects = TRUTH[name]
    dispatches = result["dispatches"]
    assert (result["verdict"], sum(each["wave_count"] for each in dispatches)) == (verdict, wave_count)
    found = {(tuple(s["workgroup"]), s["wave"]) for each in dispatches for s in each["suspects"]}
    assert suspects is None or found == suspects
    if name in DETAILS:
        DETAILS[name](result, dispatches[0], dispatches[0]["suspects"][0])


@pytest.fixture
def judge(recorded, no_disassembler):
    return lambda *files: diagnose(
        load([recorded(each) if isinstance(each, str) else each for each in files])
    )


@pytest.mark.parametrize("name", ["mbarrier", "triton", "nccl-rank0"])
def test_the_order_of_the_files_does_not_matter(judge, name):
    assert judge(f"{name}.2", f"{name}.1") == judge(f"{name}.1", f"{name}.2")


@pytest.mark.parametrize("look", [1, 2])
@pytest.mark.parametrize("name", ["cluster", "barrier", "mbarrier", "divergent", "triton", "nccl-rank0"])
def test_one_look_gives_no_verdict_but_the_same_suspects(judge, name, look):
    result = judge(f"{name}.{look}")
    assert result.verdict == "unknown"
    assert {(each.workgroup, each.wave) for each in result.dispatches[0].suspects} == TRUTH[name][2]


def test_the_same_file_twice_is_one_look(judge, recorded, tmp_path):
    (tmp_path / "link").symlink_to(recorded("spin.1"))
    result = judge("spin.1", "spin.1", tmp_path / "link")
    assert (result.verdict, [each.look_count for each in result.processes]) == ("unknown", [1])
    assert [note.endswith("is given twice, and counts once.") for note in result.notes] == [True, True]


def test_a_copy_is_neither_a_second_look_nor_another_process(judge, recorded, tmp_path):
    shutil.copy(recorded("spin.1"), tmp_path / "copy")
    packed = shared("data/nvidia/dumps/spin.1.nvcudmp.xz")
    assert judge("spin.1", tmp_path / "copy", packed).verdict == "unknown"
    result = judge("spin.1", tmp_path / "copy", "spin.2")
    assert (result.verdict, len(result.processes)) == ("stuck", 1)
    assert "is a copy of" in result.notes[0]


def test_two_runs_of_one_kernel_are_not_two_looks(judge):
    result = judge("idle.1", "persistent.2")
    assert (result.verdict, [each.look_count for each in result.processes]) == ("unknown", [1, 1])


def test_the_rank_that_is_not_in_the_collective_is_the_suspect(recorded):
    result = wavewatch_json("diagnose", *map(recorded, ("nccl-rank0.2", "nccl-rank1.1", "nccl-rank0.1")))
    assert result["verdict"] == "waiting"
    found = [(each["look_count"], each["verdict"], each["suspect"]) for each in result["processes"]]
    assert found == [(2, "waiting", False), (1, "clear", True)]
    assert "nccl-rank1.1.nvcudmp is not" in result["summary"]


def test_a_stuck_rank_is_the_suspect(judge):
    result = judge("nccl-rank0.1", "barrier.1", "nccl-rank0.2", "barrier.2")
    assert (result.verdict, [each.suspect for each in result.processes]) == ("stuck", [False, True])


def test_compression_is_known_by_content(judge, recorded, tmp_path):
    (tmp_path / "look.xz").write_bytes(gzip.compress(recorded("cluster.1").read_bytes(), 1))
    result = judge(tmp_path / "look.xz", shared("data/nvidia/dumps/cluster.2.nvcudmp.xz"))
    assert result.dispatches == judge("cluster.1", "cluster.2").dispatches


def test_a_further_collective_can_be_named(recorded):
    files = recorded("spin.1"), recorded("spin.2")
    assert wavewatch_json("diagnose", "--collective", "spin_on_*", *files)["verdict"] == "waiting"


def test_the_tree(recorded):
    program("nvdisasm")
    folder = recorded("cluster.1").parent
    result = wavewatch("diagnose", "cluster.1.nvcudmp", recorded("cluster.2").name, cwd=folder)
    lines = [line.lstrip("│├└─ ") for line in result.stdout.splitlines()]
    kernel = "missed_cluster_barrier(int volatile*, int*)"
    assert (result.returncode, result.stderr) == (0, "")
    assert lines[0].startswith("STUCK  Wave 1 of workgroup (5,2,0)")
    assert lines[1:11] == [
        "cause  A kernel hangs  /src/workloads/lab/workloads.cu:33",
        "what to do  fix the job",
        "cluster.1.nvcudmp, cluster.2.nvcudmp  2 snapshots  STUCK",
        f"STUCK  {kernel}  16 waves  NVIDIA H100 80GB HBM3 at 00:06.0",
        "work-items  grid (1024,4,1), cluster (256,2,1), workgroup (128,1,1)",
        "evidence  the same 16 waves in both snapshots; no register changed in the 16 waves compared",
        f"1 wave  polling  workloads.cu:33  {kernel}",
        f"15 waves  at the cluster barrier  workloads.cu:34  {kernel}",
        "suspect  wave 1 of workgroup (5,2,0) in cluster (2,1,0), lanes 0-31  it is not parked at a barrier",
        f"#0  {kernel}  /src/workloads/lab/workloads.cu:33",
    ]
    here = lines.index("=> 0x7f26df7ac300  ISETP.NE.AND P0, PT, R0, RZ, PT")
    assert lines[here + 1] == "0x7f26df7ac310  @!P0 BRA 0x7f26df7ac2e0"
