import pytest

from app.core.text.formatting import shorten, summary_line
from app.core.text.terminal import PLAIN, WIDTH, Style, plain, styled


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("a,b\r\nc,d\r\n", "a,b\r\nc,d\r\n"),
        ("\rstep-1\rstep-5\rstep-9\ndone", "step-9\ndone"),
        ("longer\rab", "abnger"),
        ("longer\r\x1b[Kab", "ab"),
        ("50%\x1b[2K\x1b[1G100%\r\n", "100%\n"),
        ("spin |\b/\b-", "spin -"),
        ("a 1\nb 1\n\x1b[2Aa 2\nb 2\n", "a 2\nb 2\n"),
        ("kept\nold\nold\n\x1b[2F\x1b[Jnew", "kept\nnew"),
        ("ab\x1b7cd\x1b8X", "abXd"),
        ("first\x1b[2J\x1b[Hsecond", "first\nsecond"),
        ("\x1b[?25l\x1b]0;title\x07\x1b(Btext\x07", "text"),
        ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("cut off \x1b[3", "cut off "),
        ("\x1b[999999999999Cx\x1b[99999B", " " * WIDTH + "x"),
    ],
)
def test_output_reads_as_in_a_terminal(output, shown):
    assert plain(output) == shown


@pytest.mark.parametrize(
    ("codes", "style"),
    [
        ("1;31", Style("red", None, frozenset({"bold"}))),
        ("92;44", Style("green", "blue")),
        ("38;5;196", Style("red")),
        ("38;2;10;20;250;4", Style("blue", None, frozenset({"underline"}))),
        ("48:2::0:200:0", Style(None, "green")),
        ("1;2;31;22;39;43", Style(None, "yellow")),
    ],
)
def test_a_style_lasts_until_it_is_reset(codes, style):
    assert styled(f"\x1b[{codes}mon\x1b[moff") == [("on", style), ("off", PLAIN)]


def test_a_line_that_sums_output_up_has_no_codes():
    output = "\r10%\r\x1b[K\x1b[31m2 failed\x1b[0m\n\x1b[0m"

    assert shorten(output, 50) == summary_line(output) == "2 failed"
