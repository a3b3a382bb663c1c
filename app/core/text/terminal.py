"""Reads output as a terminal would: in colour, and with only the last state of a redrawn line."""

import colorsys
import re
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
HUES = ("red", "yellow", "green", "cyan", "blue", "magenta")
# The cursor is moved no further past a line's end, so that a short code cannot make a long line.
WIDTH = 200
# Each effect with the codes that turn it on and off.
EFFECTS = {"bold": (1, 22), "faint": (2, 22), "italic": (3, 23), "underline": (4, 24), "inverse": (7, 27)}

_IS_DRAWN = re.compile(r"[\x1b\x07\x08]|\r(?!\n)")
_PARTS = re.compile(
    r"(?P<text>[^\x00-\x08\x0a-\x1f]+)"
    r"|\x1b\[(?P<numbers>[0-9;:]*)(?P<command>[@-~])"
    # Other codes, which draw nothing: modes, titles, link addresses, and any that was cut off.
    r"|\x1b(?:\[[ -?]*[@-~]?|[\]P_][^\x07\x1b\n]*\x07?|[ -/]+[0-~]?)"
    r"|(?P<control>\x1b[0-~]|[\x00-\x1f])"
)


class Style(NamedTuple):
    colour: str | None = None
    background: str | None = None
    effects: frozenset[str] = frozenset()


PLAIN = Style()
_BLANK = (" ", PLAIN)


def styled(output: str) -> list[tuple[str, Style]]:
    """Returns what a terminal would show, as stretches of one style."""
    if not _IS_DRAWN.search(output):
        return [(output, PLAIN)]
    screen = _Screen()
    for part in _PARTS.finditer(output):
        if part["text"]:
            screen.write(part["text"])
        elif part["command"]:
            screen.obey(part["command"], part["numbers"])
        elif part["control"]:
            screen.control(part["control"])
    cells = [cell for line in screen.lines for cell in (*line, ("\n", PLAIN))][:-1]
    return [("".join(map(itemgetter(0), same)), style) for style, same in groupby(cells, itemgetter(1))]


def plain(output: str) -> str:
    """Returns the text that a terminal would show. Output with no codes or redrawing is left as it is."""
    return "".join(text for text, _ in styled(output))


class _Screen:
    """A terminal's screen. It has no height and never wraps, so nothing scrolls away."""

    def __init__(self) -> None:
        self.lines: list[list[tuple[str, Style]]] = [[]]
        self._row = self._column = 0
        self._saved = 0, 0
        self._style = PLAIN

    def write(self, text: str) -> None:
        line, end = self.lines[self._row], self._column + len(text)
        line += [_BLANK] * min(self._column - len(line), WIDTH)
        start = min(self._column, len(line))
        line[start:end] = [(character, self._style) for character in text]
        self._column = start + len(text)

    def control(self, code: str) -> None:
        match code:
            case "\n":
                if self._row == len(self.lines) - 1:
                    self.lines.append([])
                self._move(self._row + 1, 0)
            case "\r":
                self._column = 0
            case "\b":
                self._move(self._row, self._column - 1)
            case "\x1b7":
                self._saved = self._row, self._column
            case "\x1b8":
                self._move(*self._saved)

    def obey(self, command: str, numbers: str) -> None:
        # With colons, a colour may have an empty place for its colour space.
        values = [int(each[:6] or 0) for each in re.split(";|:+", numbers)]
        row, column, count = self._row, self._column, values[0] or 1
        match command:
            case "m":
                self._style = _restyled(self._style, values)
            case "A" | "F":
                self._move(row - count, column if command == "A" else 0)
            case "B" | "E":
                self._move(row + count, column if command == "B" else 0)
            case "C" | "D":
                self._move(row, column + (count if command == "C" else -count))
            case "G":
                self._move(row, count - 1)
            case "K":
                self._erase_in_line(values[0])
            case "J" if values[0] == 0:
                del self.lines[row + 1 :], self.lines[row][column:]
            case "H" if self.lines[-1]:
                # A program that starts again at the top of the screen must not wipe out the record.
                self._row = len(self.lines) - 1
                self.control("\n")
            case "s" | "u":
                self.control("\x1b7" if command == "s" else "\x1b8")

    def _move(self, row: int, column: int) -> None:
        self._row, self._column = max(0, min(row, len(self.lines) - 1)), max(0, column)

    def _erase_in_line(self, part: int) -> None:
        """Erases from the cursor on (0), up to the cursor (1), or all (2)."""
        line = self.lines[self._row]
        if part == 1 and self._column + 1 < len(line):
            blanked = min(self._column + 1, WIDTH)
            line[:blanked] = [_BLANK] * blanked
        else:
            del line[self._column if part == 0 else 0 :]


def _restyled(style: Style, values: list[int]) -> Style:
    colour, background, effects = style
    codes = iter(values)
    for code in codes:
        if code == 0:
            colour, background, effects = PLAIN
        elif code in (38, 48, 58):
            numbers = [next(codes, 0) for _ in range(3 if next(codes, 0) == 2 else 1)]
            colour = _nearest(numbers) if code == 38 else colour
            background = _nearest(numbers) if code == 48 else background
        elif code // 10 in (3, 9):
            colour = COLOURS[code % 10] if code % 10 < len(COLOURS) else None
        elif code // 10 in (4, 10):
            background = COLOURS[code % 10] if code % 10 < len(COLOURS) else None
        else:
            turned_on = {name for name, (on, _) in EFFECTS.items() if on == code}
            effects = frozenset(name for name in effects | turned_on if EFFECTS[name][1] != code)
    return Style(colour, background, effects)


def _nearest(numbers: list[int]) -> str:
    """Names the nearest of the eight colours to red, green and blue, or to one of a palette of 256."""
    match numbers:
        case [index] if index < 16:
            return COLOURS[index % 8]
        case [index] if index < 232:
            numbers = [(index - 16) // step % 6 * 51 for step in (36, 6, 1)]
        case [index]:
            numbers = [(index - 232) * 11] * 3
    hue, saturation, value = colorsys.rgb_to_hsv(*(each / 255 for each in numbers))
    if saturation < 0.25:
        return "white" if value > 0.7 else "black"
    return HUES[round(hue * 6) % 6]
