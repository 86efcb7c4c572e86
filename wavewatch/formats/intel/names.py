"""Xe's short names and numbers, in words."""

ENGINE_KINDS = {
    "rcs": "render",
    "vcs": "video",
    "vecs": "video-enhance",
    "bcs": "copy",
    "gsccs": "other",
    "ccs": "compute",
}
WAVES_UNSEEN = "the Xe driver shows queues, and no threads"
_GENERATIONS = {12: "Xe", 20: "Xe2", 30: "Xe3", 35: "Xe3p"}


def model_name(device_id: int | None) -> str | None:
    return None if device_id is None else f"Intel GPU 8086:{device_id:04x}"


def architecture(ip_major: int | None) -> str | None:
    """From the graphics IP's major version, which is 0 on parts that do not report one."""
    return _GENERATIONS.get(ip_major, f"graphics IP {ip_major}") if ip_major else None
