"""amdgpu's binary `gpu_metrics` table, in the versions whose layout is fixed."""

_UNSUPPORTED = 0xFFFF
# For each gauge, the offset of its 16-bit field and what to divide it by.
_Layout = dict[str, tuple[int, int]]
_RADEON: _Layout = {
    "temperature_celsius": (4, 1),
    "memory_temperature_celsius": (8, 1),
    "utilization_percent": (16, 1),
    "memory_activity_percent": (18, 1),
    "power_watts": (22, 1),
}
_INSTINCT: _Layout = {
    "temperature_celsius": (4, 1),
    "memory_temperature_celsius": (6, 1),
    "power_watts": (10, 1),
    "utilization_percent": (12, 1),
    "memory_activity_percent": (14, 1),
}
_APU: _Layout = {"temperature_celsius": (4, 100)}
_LAYOUTS = {(1, 3): _RADEON, (2, 1): _APU, (3, 0): _APU} | {(1, minor): _INSTINCT for minor in range(4, 9)}


def gauges(table: bytes) -> dict[str, float]:
    """By the names of Gauges. A field that the chip does not fill, or an unknown version, gives nothing."""
    layout = _LAYOUTS.get((table[2], table[3]), {}) if len(table) >= 4 else {}
    found = {}
    for name, (offset, divisor) in layout.items():
        field = table[offset : offset + 2]
        value = int.from_bytes(field, "little")
        if len(field) == 2 and value != _UNSUPPORTED and (value <= 100 or not name.endswith("_percent")):
            found[name] = value / divisor
    return found
