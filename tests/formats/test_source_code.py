"""Source files as editors save them. Each line's number is the one that gcc 12 gives it."""

import pytest

from wavewatch.formats.errors import FormatError
from wavewatch.formats.source_code import excerpt

pytestmark = pytest.mark.synthetic
TEXT = "// Café\nvoid gemm(int* flag) {\n\n\twhile (!*flag) {} }\n"


def read(content, line=4):
    return excerpt("/src/gemm.cu", content, {line: "gemm"}, supplied=True)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (TEXT.encode(), 4),
        (TEXT.rstrip().encode(), 4),
        (TEXT.encode("utf-8-sig"), 4),
        (TEXT.encode("latin-1"), 4),
        (TEXT.replace("\n", "\r\n").encode(), 4),
        (TEXT.replace("\n", "\r").encode(), 4),
        (TEXT.replace("\n", "\r\r\n", 3).encode(), 7),
        (TEXT.replace("é", "\r// more").encode(), 5),
        (TEXT.replace("é", "\v\f\x1c\x1d\x1e\x85\u2028\u2029").encode(), 4),
        (TEXT.replace("\n\n", "\n\f\n").encode(), 4),
    ],
)
def test_lines_have_the_compilers_numbers(content, line):
    source = read(content, line)
    assert (source.lines[line], max(source.lines), source.mismatch) == ("    while (!*flag) {} }", line, None)
    assert source.lines[1].startswith("// Caf") and "".join(source.lines.values()).isprintable()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_refused_as_by_the_compiler(encoding):
    with pytest.raises(FormatError, match="UTF-16; save it as UTF-8"):
        read(TEXT.encode(encoding))


def test_a_file_that_renumbers_its_lines_gets_a_warning():
    assert "#line at line 3" in read(TEXT.replace("\n\n", "\n#line 2\n").encode(), 2).mismatch
