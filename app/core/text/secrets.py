"""Finds secret values and masks them, to keep them out of what is stored."""

import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

MASK = "[secret]"
# Masking a shorter value would blank out ordinary words and numbers.
SHORTEST = 8

_SECRET_NAME = re.compile(
    r"(^|_)(\w*(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)|(API|ACCESS)?KEY|PASS|PAT|CREDENTIALS?|AUTH"
    r"|AUTHORIZATION)(_|$)"
)
# These say where a secret is, or how it is used.
_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|SOCK|URL|HELPER|TYPE|METHOD)$|^GIT_CONFIG_KEY_")
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")


def secret_values(environment: Mapping[str, str]) -> set[str]:
    """The values of variables or headers named like secrets, and the passwords in addresses."""
    values = set()
    for name, value in environment.items():
        name = name.upper().replace("-", "_")
        if _SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name):
            values.add(value.strip().removeprefix("Bearer "))
        values.update(_PASSWORD_IN_URL.findall(value))
    return {value for value in values if len(value) >= SHORTEST}


class Mask:
    def __init__(self, values: Iterable[str]) -> None:
        # Tool input is stored as JSON, and addresses are percent-encoded.
        self._forms = {
            form
            for value in filter(None, values)
            for form in (value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace"))
        }

    def apply(self, text: str) -> str:
        pieces, position = [], 0
        for start, end in self._spans(text):
            pieces += [text[position:start], MASK]
            position = end
        return "".join([*pieces, text[position:]])

    def split_unsafe_tail(self, text: str) -> tuple[str, str]:
        """Cut streamed text where a secret may have begun. Neither half is masked yet.

        Apply the mask to the first half. Put the second before the next piece, or apply
        the mask to it when the stream ends.
        """
        cut = min((_partial_match_start(text, form) for form in self._forms), default=len(text))
        cut = next((start for start, end in self._spans(text) if start < cut < end), cut)
        return text[:cut], text[cut:]

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """Where the secrets are, with those that overlap joined, so that no end of one shows."""
        found = []
        for form in self._forms:
            start = text.find(form)
            while start >= 0:
                found.append((start, start + len(form)))
                start = text.find(form, start + 1)
        spans: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if spans and start < spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((start, end))
        return spans


def _partial_match_start(text: str, secret: str) -> int:
    """Returns the index at which the text ends in a prefix of the secret, or else its length."""
    start = text.find(secret[0], max(0, len(text) - len(secret) + 1))
    while start >= 0 and not secret.startswith(text[start:]):
        start = text.find(secret[0], start + 1)
    return start if start >= 0 else len(text)


def with_their_lines(values: Iterable[str]) -> set[str]:
    """A key of several lines is often printed a line at a time, or indented."""
    whole = set(values)
    return whole | {
        line.strip() for value in whole for line in value.splitlines() if len(line.strip()) >= SHORTEST
    }
