"""Where the common frameworks wait. To teach wavewatch another place, add a row.

Only PyTorch's rows have met real stacks.
"""

import functools
import re
from collections.abc import Sequence
from typing import Literal

from wavewatch.model.host import PythonFrame

Wait = Literal[
    "collective",
    "barrier",
    "peer",  # a send or a receive, for which ranks are in different places by design
    "gpu",
    "backward",  # whose gradients are reduced by other threads
    "rendezvous",
    "shutdown",
    "data-loader",
    "checkpoint",
    "compile",
    "at-rest",  # a server between requests, or a notebook between cells
]
_C10D = r"torch/distributed/distributed_c10d\.py"
# The kind, the end of a file's path, and the function. The first row that fits a frame counts.
_TABLE: tuple[tuple[Wait, str, str], ...] = (
    ("rendezvous", _C10D, r"init_process_group|new_group.*|_new_process_group_helper|_store_based_barrier"),
    ("rendezvous", r"torch/distributed/(rendezvous|device_mesh)\.py|jax/_src/distributed\.py", r".*"),
    ("shutdown", _C10D, r"destroy_process_group|_shutdown_backend"),
    ("shutdown", r"python[\d.]+/threading\.py", r"_shutdown"),
    ("barrier", _C10D, r"(monitored_)?barrier"),
    ("peer", _C10D, r"i?send.*|i?recv.*|batch_isend_irecv"),
    ("collective", _C10D, r".*"),
    ("peer", r"torch/distributed/pipelining/.*|deepspeed/runtime/pipe/p2p\.py", r".*(p2p|send|recv|wait).*"),
    ("peer", r"megatron/.*p2p_communication\.py|deep_ep/.*", r".*"),
    (
        "collective",
        r"torch/distributed/(_functional_collectives|fsdp/.*(collectives|_runtime_utils))\.py",
        r".*",
    ),
    ("collective", r"torch/nn/parallel/distributed\.py", r"_?sync.*|_pre_forward|__init__|_check_.*"),
    ("collective", r"torch/distributed/utils\.py", r"_verify_param.*|_sync_.*"),
    ("collective", r"deepspeed/comm/.*|megatron/.*tensor_parallel/mappings\.py", r".*"),
    ("collective", r"jax/experimental/multihost_utils\.py", r".*"),
    ("at-rest", r"(vllm|sglang)/.*shm_broadcast\.py", r".*"),
    ("at-rest", r"vllm/.*", r"_process_input_queue"),
    ("at-rest", r"sglang/.*", r"recv_requests|maybe_sleep.*"),
    ("at-rest", r"ipykernel/kernelapp\.py", r"start"),
    ("at-rest", r"python[\d.]+/socket(server)?\.py", r"accept|serve_forever|handle_request"),
    ("at-rest", r"uvicorn/server\.py|aiohttp/web\.py|grpc/_server\.py", r"run|run_app|wait_for_termination"),
    ("collective", r"(vllm|sglang)/.*distributed/.*", r".*"),
    ("gpu", r"torch/(cuda|xpu|accelerator)/(__init__|streams)\.py", r"synchronize"),
    ("gpu", r"jax/_src/(api|array|dispatch)\.py", r".*block_until_ready|_value|try_to_block"),
    ("backward", r"torch/autograd/(graph|__init__)\.py", r"_engine_run_backward|backward"),
    ("data-loader", r"torch/utils/data/dataloader\.py|torchdata/.*|webdataset/.*|grain/.*", r".*"),
    ("data-loader", r"tensorflow/python/data/ops/.*|nvidia/dali/plugin/.*|ray/data/.*", r".*"),
    ("checkpoint", r"torch/serialization\.py|torch/distributed/checkpoint/.*|safetensors/.*|orbax/.*", r".*"),
    ("checkpoint", r"megatron/.*checkpointing(\.py|/.*)", r"(save|load).*"),
    (
        "checkpoint",
        r"(deepspeed|transformers|(pytorch_)?lightning|accelerate)/.*",
        r"_?(save|load)_(checkpoint|state)",
    ),
    (
        "compile",
        r"torch/_dynamo/convert_frame\.py|torch/_inductor/(compile_fx|async_compile|codecache)\.py",
        r".*",
    ),
    ("compile", r"triton/compiler/.*|jax/_src/compiler\.py|torch/utils/cpp_extension\.py", r".*"),
    ("compile", r"deepspeed/ops/op_builder/.*", r".*"),
)
_ROWS = [(kind, re.compile(rf"(?:^|/)(?:{file})$"), re.compile(name)) for kind, file, name in _TABLE]
_LIBRARY = re.compile(
    r"/(site|dist)-packages/|/lib(64)?/python\d|^<(?!stdin|string|ipython)"
    r"|(^|/)torch/(distributed|nn|autograd|optim|cuda|utils|_\w+)/"  # also where it is built from source
)


@functools.lru_cache(maxsize=8192)
def wait_of(frame: PythonFrame) -> Wait | None:
    name = frame.function.rpartition(".")[2]  # without its class
    fitting = (kind for kind, file, function in _ROWS if file.search(frame.file) and function.fullmatch(name))
    return next(fitting, None)


def is_own(frame: PythonFrame) -> bool:
    """In the user's code. A framework can be checked out beside it."""
    return not _LIBRARY.search(frame.file) and wait_of(frame) is None


def own_frame(frames: Sequence[PythonFrame]) -> PythonFrame | None:
    return next(filter(is_own, frames), None)


def file_name(frame: PythonFrame) -> str:
    *folders, name = frame.file.split("/")
    return f"{folders[-1]}/{name}" if folders and name.startswith("__") else name


def place_text(frame: PythonFrame) -> str:
    return file_name(frame)[-80:] + ("" if frame.line is None else f":{frame.line}")
