"""The text of KFD's and amdgpu's sysfs files."""

import re

_PAIR = re.compile(r"^(\w+):?[ \t]+(\d{1,20})[ \t\r]*$", re.MULTILINE | re.ASCII)
_LINK_KINDS = {1: "hypertransport", 2: "pcie", 5: "qpi", 9: "infiniband", 11: "xgmi"}
_QUEUE_KINDS = {0: "compute", 1: "copy", 2: "driver", 3: "copy", 4: "copy"}


def properties(text: str) -> dict[str, int]:
    """Lines of `key value` or `key: value`. Those whose value is no number are left out."""
    return {key: int(value) for key, value in _PAIR.findall(text)}


def architecture(target_version: int | None) -> str | None:
    """90010 is gfx90a: the major version is decimal, and the other two are hex digits."""
    if not target_version:
        return None
    return f"gfx{target_version // 10000}{target_version // 100 % 100:x}{target_version % 100:x}"


def pci_address(domain: int, location: int) -> str:
    return f"{domain & 0xFFFFFFFF:04x}:{location >> 8 & 255:02x}:{location >> 3 & 31:02x}.{location & 7}"


def uuid(unique_id: int | None) -> str | None:
    """As the runtime spells it."""
    return f"GPU-{unique_id:016x}" if unique_id else None


def link_kind(number: int | None) -> str:
    return _LINK_KINDS.get(number or 0, "other")


def queue_kind(number: int | None) -> str:
    return "unknown" if number is None else _QUEUE_KINDS.get(number, "unknown")
