"""Recognises the GitHub CLI's commands that only read, and only from github.com."""

import re
from collections.abc import Sequence

from app.core.permissions.commands.options import NotLookOnly, Options, literal_text
from app.core.permissions.commands.parts import Expansion, Word

HOST = "api.github.com"

_SUBCOMMANDS = (
    r"(issue|pr) (list|view|status)|pr (diff|checks)|(run|release|workflow) (list|view)|"
    r"label list|repo view|search (commits|issues|prs)"
)
_OPTIONS = Options(
    "A:B:H:L:R:S:l:q:s:",
    "comments draft log log-failed name-only patch required "
    "assignee= author= base= branch= commit= created= event= head= job= jq= json= label= limit= mention= "
    "milestone= order= repo= search= sort= state= status= updated= workflow=",
)
# Without a method, a field or a body, the request is a GET.
_API_OPTIONS = Options("iq:", "include paginate slurp jq=")


def files_read_by_gh(words: Sequence[Word]) -> list[str]:
    """Returns no files, since these commands read none. Raises NotLookOnly for any other command."""
    subcommand = " ".join(map(literal_text, words[:2]))
    # With no options, since one of them prints the token.
    if subcommand == "auth status" and len(words) == 2:
        return []
    if subcommand.startswith("api "):
        found = _API_OPTIONS.read(words[1:])
    elif re.fullmatch(_SUBCOMMANDS, subcommand):
        found = _OPTIONS.read(words[2:])
    else:
        raise NotLookOnly
    repositories = found.values("R", "repo") + (found.operands if subcommand == "repo view" else [])
    elsewhere = any(not re.fullmatch(r"[\w-]+/[\w.-]+", name) for name in repositories) or any(
        "://" in operand.removeprefix("https://github.com/") for operand in found.operands
    )
    filters = found.values("q", "jq")
    computed = any(word.expansion > Expansion.RUN_VARIABLE for word in words)
    if elsewhere or any(computed or re.search(r"(?i)\benv\b", text) for text in filters):
        raise NotLookOnly
    return []
