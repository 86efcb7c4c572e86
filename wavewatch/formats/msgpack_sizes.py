"""Counts what MessagePack holds before it is decoded: one byte of it can become a record of hundreds."""

_NOT_MAPS = bytes(set(range(256)) - {*range(0x80, 0x90), 0xDE, 0xDF})
# By a value's first byte: how far it is to the next value, and how many bytes hold a length to add.
_STEPS, _LENGTH_BYTES = [1] * 256, [0] * 256
_STEPS[0xA0:0xC0] = range(1, 33)  # short text
_STEPS[0xC4:0xE0] = (
    *(2, 3, 5, 3, 4, 6),  # bytes, extensions
    *(5, 9, 2, 3, 5, 9, 2, 3, 5, 9),  # numbers
    *(3, 4, 6, 10, 18),  # short extensions
    *(2, 3, 5),  # text
    *(3, 5, 3, 5),  # the heads of arrays and maps
)
_LENGTH_BYTES[0xC4:0xCA], _LENGTH_BYTES[0xD9:0xDC] = (1, 2, 4, 1, 2, 4), (1, 2, 4)


def check_counts(raw: bytes, most_values: int, most_maps: int) -> None:
    """Raises ValueError beyond either limit. Whether the bytes are well formed is left to the decoder."""
    if len(raw) <= most_values and len(raw.translate(None, _NOT_MAPS)) <= most_maps:
        return
    at, maps, end = 0, 0, len(raw)
    for _ in range(most_values):
        if at >= end:
            return
        first = raw[at]
        if width := _LENGTH_BYTES[first]:
            at += int.from_bytes(raw[at + 1 : at + 1 + width], "big")
        elif 0x80 <= first < 0x90 or 0xDE <= first <= 0xDF:
            maps += 1
            if maps > most_maps:
                raise ValueError(f"they hold more than {most_maps:,} records")
        at += _STEPS[first]
    if at < end:
        raise ValueError(f"they hold more than {most_values:,} values")
