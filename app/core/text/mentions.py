"""Keeps text that came from a run from notifying people or closing issues, without changing how it looks."""

import re
from collections.abc import Iterator

import pyromark

ZERO_WIDTH_SPACE = "\u200b"

# Slack's <!here> and <@U1>, Zulip's @**all**, and everyone's @name. Discord also finds two inside a word.
_IN_CHAT = re.compile(r"<(?=[!@])|(?<![A-Za-z\d])@(?=[\w*&])|@(?=everyone|here)")
_AT = r"(?<![a-z\d])(@|&#0*64;|&#x0*40;|&commat;)(?=[\w&])"
_ON_GITHUB = re.compile(rf"(?P<address>https?://[^\s<>]+)|{_AT}", re.IGNORECASE)
_CLOSING_KEYWORD = re.compile(
    r"(?<![a-z])[cfir](?=(los|ix|esolv|mplement)(e?[sd]?|ing)[\W_]{1,20}(issues?\W+)?"
    r"(([\w.-]+/[\w.-]+)?#\d|GH-\d|https?://))",
    re.IGNORECASE,
)
# GitHub takes such a backtick for part of the address, and so sees code elsewhere than CommonMark does.
_BACKTICK_IN_ADDRESS = re.compile(r"(://|www\.)[^\s<`]{0,2000}`")


def for_chat(text: str) -> str:
    return _IN_CHAT.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", text)


def for_github(text: str, *, is_markdown: bool = True) -> str:
    """Disarms mentions and closing keywords. A mention in code notifies nobody, and is left to be copied."""
    data, pieces, position = text.encode(), [], 0
    for start, end in (*(_code_in(text) if is_markdown else ()), (len(data), len(data))):
        pieces += [_ON_GITHUB.sub(_without_mention, data[position:start].decode()), data[start:end].decode()]
        position = end
    # In code too, since a description may become a commit's message.
    return _CLOSING_KEYWORD.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", "".join(pieces))


def for_gitlab(text: str) -> str:
    r"""Disarms quick actions such as /merge, also after a \n that a push option would make a line break."""
    return re.sub(r"(?m)\\(?=n)|^\s*(?=/)", rf"\g<0>{ZERO_WIDTH_SPACE}", "\n".join(text.splitlines()))


def _without_mention(found: re.Match[str]) -> str:
    if found["address"]:
        return re.sub(_AT, "%40", found[0], flags=re.IGNORECASE)
    return found[0] + ZERO_WIDTH_SPACE


def _code_in(markdown: str) -> Iterator[tuple[int, int]]:
    """Yields where each block and span of code starts and ends, in bytes."""
    trusts_spans = not _BACKTICK_IN_ADDRESS.search(markdown)
    for event, place in pyromark.events_with_range(markdown, options=pyromark.Options.ENABLE_TABLES):
        match event:
            case {"Start": {"CodeBlock": _}}:
                yield place["start"], place["end"]
            case {"Code": _} if trusts_spans:
                yield place["start"], place["end"]
