"""Finds secrets in text, whole or in part, plain or encoded, and masks them."""

import html
import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

MASK = "[secret]"
# Masking a shorter value would blank out ordinary words and numbers.
SHORTEST = 8
# Base64 writes three bytes as four characters, and wraps its lines only between such groups.
_GROUP = 4
# Such as a password in an address, in JSON, in base64, in YAML.
_DEEPEST = 6

_SECRET_NAME = re.compile(
    r"(^|_)(\w*(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)S?|(API|ACCESS)?KEYS?|PASS|PWD?|PAT|CREDENTIALS?"
    r"|AUTH|AUTHORIZATION)(_|$)"
)
# These say where a secret is, whose it is, or how it is used.
_ABOUT_A_SECRET = re.compile(
    r"_(FILE|PATH|DIR|SOCK|UR[IL]|HOST|DOMAIN|ENDPOINT|USER|USERNAME|NAME|HELPER|TYPE|METHOD)$"
    r"|^GIT_CONFIG_KEY_"
)
_PUBLIC_NAME = re.compile(
    r"(NAME|USER|LOGIN|ACCOUNT|OWNER|ORG|TENANT|PROJECT|(^|_)U?ID|HOST|SERVER|CLUSTER|CONTEXT|REGION|ZONE"
    r"|LOCATION|DATABASE|DB|SCHEMA|TABLE|BUCKET|QUEUE|TOPIC|BRANCH|ENV|ENVIRONMENT|VERSION|MODEL|TYPE)$"
)
# One long word of letters and digits that is no address, host, path or date.
_LOOKS_RANDOM = re.compile(
    r"(?!.*://|[\w.+@-]+\.[a-z]{2,}(:\d+)?$|[~.]*/|\d{4}-\d\d-\d\d)(?=.*\d)(?=.*[A-Za-z])\S{12,}"
)
_PLACEHOLDERS = ("password", "postgres", "changeme")
_SCHEME = re.compile(r"(?i)^(bearer|basic|token) ")
_PASSWORD_IN_URL = re.compile(r"://([^/\s:@]*):([^/\s]+)@")
_TOKEN_IN_URL = re.compile(r"(?<=/)(?=[\w-]*\d)[\w-]{20,}(?=[@/?\s]|$)")
# A line of a dotenv, INI, TOML or YAML file.
_SETTING = re.compile(
    r"""(export |- )?["']?(?P<name>[\w./:@-]+?)["']?\s*(=(?!=)|:\s)\s*"""
    r"""((?P<quote>["'])(?P<quoted>.*)(?P=quote)[,;]?|(?P<bare>.+?))(\s#.*)?"""
)
# A field in a query, a connection string, XML or a netrc.
_FIELD = re.compile(r"""\b(\w+(?=[=>])|password(?= )).([^\s;&<"'=][^\s;&<"']*)""")
# A key's first and last lines, a heading, a comment, a tag, a host or an address.
_PUBLIC_LINE = re.compile(r"-----|[\[#;<]|(machine |login )|[\w.-]+([:=]|\.[a-z]{2,})$|\w+://")

# The escapes of JSON, shells, addresses and HTML, and line breaks.
_ESCAPE = re.compile(
    r"""\\\\*(?:u[\da-fA-F]{4}|[nr"'/])?|%(?:25)*[\da-fA-F]{2}|&#?\w{2,6};|\n *|\r""", re.ASCII
)
_LONGEST_ESCAPE = 16
_UNFINISHED_ESCAPE = re.compile(r"(\\+(u[\da-f]{0,3})?|%(25)*[\da-f]?|&#?\w{0,6})\Z", re.ASCII | re.I)


def secret_values(environment: Mapping[str, str]) -> set[str]:
    """Returns the values of variables or headers named like secrets, and the passwords in addresses."""
    values = set()
    for name, value in environment.items():
        # A shell's PWD is its folder.
        if name != "PWD" and _is_secret_name(name):
            values.add(_SCHEME.sub("", value.strip()))
        values.update(password for _, password in _PASSWORD_IN_URL.findall(value))
    return set(filter(_can_be_masked, values))


class Mask:
    """Hides some secrets and the passwords and keys inside them, also when escaped or in base64."""

    def __init__(self, values: Iterable[str]) -> None:
        whole = set(filter(None, values))
        self._plain = whole | {part for value in whole for part in _parts(value) if _can_be_masked(part)}
        # These are looked for in text whose escapes have been undone.
        forms = {_unescaped(form) for part in self._plain for form in _encodings(part)}
        self._encoded = {form for form in forms if len(form) > _GROUP + 2}
        self._reach = _LONGEST_ESCAPE * max(map(len, self._encoded), default=0)

    def finds(self, text: str) -> bool:
        unescaped = _unescaped(text)
        return any(each in text for each in self._plain) or any(each in unescaped for each in self._encoded)

    def apply(self, text: str) -> str:
        pieces, position = [], 0
        for start, end in self._spans(text):
            pieces += [text[position:start], MASK]
            position = end
        return "".join([*pieces, text[position:]])

    def split_unsafe_tail(self, text: str) -> tuple[str, str]:
        """Cuts streamed text where a secret may have begun. Neither half is masked yet.

        Apply the mask to the first half. Put the second before the next piece, or apply
        the mask to it when the stream ends.
        """
        unfinished = _UNFINISHED_ESCAPE.search(text, max(0, len(text) - _LONGEST_ESCAPE))
        cut = unfinished.start() if unfinished else len(text)
        tail = text[max(0, cut - self._reach) : cut]
        unescaped = _unescaped(tail)
        begun = _partial_match_start(unescaped, self._encoded)
        # A letter or two must not hold back a finished line. `_encodings` makes up for it.
        if len(unescaped) - begun >= (_GROUP if text.endswith("\n") else 1):
            cut += _origins(tail)[begun] - len(tail)
        cut = min(cut, _partial_match_start(text, self._plain))
        if cut < len(text):
            cut = next((start for start, end in self._spans(text) if start < cut < end), cut)
        return text[:cut], text[cut:]

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """Returns where the secrets are, with those that overlap joined, so that no end of one shows."""
        found = list(_occurrences(text, self._plain))
        if encoded := list(_occurrences(_unescaped(text), self._encoded)):
            origins = _origins(text)
            for start, end in encoded:
                escape = _ESCAPE.match(text, last := origins[end - 1])
                found.append((origins[start], escape.end() if escape else last + 1))
        spans: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if spans and start < spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((start, end))
        return spans


def _can_be_masked(part: str) -> bool:
    return len(part) >= SHORTEST and part.lower() not in _PLACEHOLDERS


def _as_variable(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).upper()


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name := _as_variable(name))) and not _ABOUT_A_SECRET.search(name)


def _parts(text: str, name: str = "secret", depth: int = 0) -> Iterator[str]:
    """Yields what is secret in a value that has this name. A host, a user or a field's name is not."""
    if len(text := _SCHEME.sub("", text.strip())) < SHORTEST or depth > _DEEPEST:
        return
    is_secret = _is_secret_name(name)
    if is_secret or (_LOOKS_RANDOM.fullmatch(text) and not _PUBLIC_NAME.search(_as_variable(name))):
        yield text
    for user, password in _PASSWORD_IN_URL.findall(text):
        # The pair covers a short password too, and is what Basic authentication encodes.
        if password != user:
            yield from (password, unquote(password), unquote(f"{user}:{password}"))
    if "://" in text and text.split() == [text]:
        yield from _TOKEN_IN_URL.findall(text)
    for inner_name, inner in set(_fields(text, name if is_secret else "")):
        yield from _parts(inner, inner_name, depth + 1)


def _fields(text: str, name: str) -> Iterator[tuple[str, str]]:
    """Yields the values one level inside the text, with their names. One that has none inherits `name`."""
    with suppress(ValueError, RecursionError):
        if text[0] in "{[":
            yield from _leaves(json.loads(text), "")
            return
        yield name, b64decode(text, validate=True).decode()
    yield from _FIELD.findall(text)
    lines = [line.strip() for line in text.splitlines()]
    settings = [found for line in lines if (found := _SETTING.fullmatch(line))]
    yield from ((setting["name"], setting["quoted"] or setting["bare"] or "") for setting in settings)
    for line in lines:
        if _SETTING.fullmatch(line):
            continue
        is_public = bool(settings or _PUBLIC_LINE.match(line))
        # A key of several lines is often printed a line at a time, or indented.
        if len(lines) > 1:
            yield "" if is_public else name, line
        # As in user:password.
        if not is_public and re.fullmatch(r"\S+:\S+", line):
            yield name, line.rpartition(":")[2]


def _leaves(value: object, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        yield from (leaf for key, each in value.items() for leaf in _leaves(each, key))
    elif isinstance(value, list):
        yield from (leaf for each in value for leaf in _leaves(each, name))
    else:
        yield name, str(value)


def _encodings(part: str) -> Iterator[str]:
    data = part.encode(errors="replace")
    yield from (part, json.dumps(part)[1:-1], quote(data), quote_plus(data))
    in_base64 = [b64encode(data).decode()]
    for before in range(3):
        # Inside other data, a character at each end also depends on its neighbour.
        start, end = (before * 4 + 2) // 3, (before + len(data)) * 4 // 3
        inner = b64encode(bytes(before) + data).decode()[start:end]
        # A stream lets the start through if a line is wrapped just after it.
        in_base64 += [inner, inner[_GROUP - 1 :]]
    for form in in_base64:
        yield from (form, form.replace("+", "-").replace("/", "_"))


def _unescaped(text: str) -> str:
    """Undoes escapes, each to one character at most, and leaves out line breaks and backslashes."""
    return _ESCAPE.sub(lambda found: _character(found[0]), text)


@lru_cache(maxsize=1024)
def _character(escape: str) -> str:
    if escape[0] == "&":
        meant = html.unescape(escape)[0]
    elif escape[0] == "%" or "u" in escape:
        meant = chr(int(escape[-2:] if escape[0] == "%" else escape[-4:], 16))
    else:
        meant = escape[-1].strip(" nr")
    return meant.strip("\\\r\n")


def _origins(text: str) -> list[int]:
    """Returns the index in the text of each character of `_unescaped(text)`."""
    origins, position = list[int](), 0
    for escape in _ESCAPE.finditer(text):
        origins += range(position, escape.start() + len(_character(escape[0])))
        position = escape.end()
    return [*origins, *range(position, len(text))]


def _occurrences(text: str, forms: Iterable[str]) -> Iterator[tuple[int, int]]:
    for form in forms:
        start = -1
        while (start := text.find(form, start + 1)) >= 0:
            yield start, start + len(form)


def _partial_match_start(text: str, forms: Iterable[str]) -> int:
    """Returns the first index from which the text is the start of one of the forms, or else its length."""
    earliest = len(text)
    for form in forms:
        start = text.find(form[0], max(0, len(text) - len(form) + 1), earliest)
        while start >= 0 and not form.startswith(text[start:]):
            start = text.find(form[0], start + 1, earliest)
        earliest = start if start >= 0 else earliest
    return earliest
