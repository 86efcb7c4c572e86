"""The source of the made-up kernels that hang, as a node with --send-source would send it."""

from wavewatch.formats.source_code import excerpt, wanted_lines
from wavewatch.model.findings import Series
from wavewatch.model.sources import SourceFile

# The loop is 6 lines below the first, with the barriers 4 and 6 lines below it, as in code.py.
_TEXT = """\
__global__ void {name}(Params p) {{
  extern __shared__ float tile[];
  const int wave = threadIdx.x / warpSize;
  load_tile(p, tile);
  if (p.needs_remote[blockIdx.x] == wave) {{
    // The producer sets this flag once its tile is written.
    while (*(volatile int*)p.ready == 0) {{}}
    add_remote_tile(p, tile);
  }}
  // All waves must arrive here.
  {barrier};
  reduce_tile(tile);
  {later};
  store_tile(p, tile);
}}
"""
_LOOP = 7
_KERNELS = {
    "layer_norm": ("fused_layer_norm", "__syncthreads()", "normalise(p, tile)"),
    "attention": ("attention_backward", "publish(tile)", "cg::this_cluster().sync()"),
    "experts": ("route_experts", "cg::this_grid().sync()", "pick_experts(p, tile)"),
}


def sources_of(series: Series) -> tuple[SourceFile, ...]:
    found = []
    for file, wanted in wanted_lines([series]).items():
        if kernel := _KERNELS.get(file.rpartition("/")[2].partition(".")[0]):
            name, barrier, later = kernel
            text = "\n" * (min(wanted) - _LOOP) + _TEXT.format(name=name, barrier=barrier, later=later)
            found.append(excerpt(file, text.encode(), wanted, supplied=False))
    return tuple(found)
