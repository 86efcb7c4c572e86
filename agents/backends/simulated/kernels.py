"""The made-up kernels that simulated jobs run."""

from dataclasses import dataclass, replace
from typing import Literal

from wavewatch.agents.backends.simulated.shapes import Shape
from wavewatch.model.common import Triple, volume

Behaviour = Literal[
    "computes", "waits-for-peer", "misses-barrier", "misses-cluster-barrier", "misses-grid-barrier"
]


@dataclass(frozen=True)
class Kernel:
    name: str
    behaviour: Behaviour
    file: str
    line: int  # of its loop; its barrier is a few lines on
    grid: Triple  # in workgroups
    threads: int  # in a workgroup
    cluster: Triple | None = None  # in workgroups, on GPUs that have clusters

    def waves_per_workgroup(self, shape: Shape) -> int:
        return self.threads // shape.lanes

    def resident_workgroups(self, shape: Shape) -> int:
        """Around a missed barrier, all workgroups have ended but those that wait at it."""
        if self.behaviour == "computes":
            return shape.compute_units // shape.ranks_per_card
        if self.behaviour == "misses-barrier":
            return 1
        return volume(self.cluster or self.grid)

    def resident_waves(self, shape: Shape) -> int:
        return self.resident_workgroups(shape) * self.waves_per_workgroup(shape)


def _collective(operation: str, channels: int) -> Kernel:
    name = f"ncclDevKernel_{operation}(ncclDevKernelArgsStorage<4096ul>)"
    return Kernel(name, "waits-for-peer", "/nccl/src/device/prims_simple.h", 128, (channels, 1, 1), 512)


MATMUL = Kernel(
    "gemm_bf16_256x128x64(GemmParams)", "computes", "/app/kernels/gemm.cu", 212, (64, 32, 1), 384, (2, 1, 1)
)
LAYER_NORM = Kernel(
    "fused_layer_norm(float const*, float*, int volatile*)",
    "misses-barrier",
    "/app/kernels/layer_norm.cu",
    87,
    (64, 8, 1),
    512,
)
ATTENTION = Kernel(
    "attention_backward<128, true>(AttentionParams)",
    "misses-cluster-barrier",
    "/app/kernels/attention.cu",
    341,
    (16, 8, 4),
    256,
    (2, 2, 1),
)
# A cooperative launch that fills an H100: 8,448 waves.
EXPERTS = Kernel(
    "route_experts<8>(RouterParams)", "misses-grid-barrier", "/app/kernels/experts.cu", 156, (11, 6, 4), 1024
)
ALL_REDUCE = _collective("AllReduce_Sum_bf16_RING_LL", 12)
REDUCE_SCATTER = _collective("ReduceScatter_Sum_f32_RING_LL", 8)
SEND_RECEIVE = _collective("SendRecv", 4)
BROADCAST = _collective("Broadcast_RING_LL", 2)


def built_for(kernel: Kernel, shape: Shape) -> Kernel:
    kernel = kernel if shape.clusters else replace(kernel, cluster=None)
    if shape.vendor != "amd":
        return kernel
    return replace(kernel, file=kernel.file.replace("/nccl/", "/rccl/").replace(".cu", ".hip"))
