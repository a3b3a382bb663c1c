"""How a gate, setup, check or lint command ended, and whether its output says that the network is away."""

import re
from dataclasses import dataclass

from app.core.runs.warnings import listed
from app.core.text.formatting import describe_exit, shorten, span, summary_line

# make reports a missing program in its own way.
_MAKE_FOUND_NO_PROGRAM = re.compile(r"\] Error 12[67]\s*$")

_NO_NETWORK = (
    r"could not resolve host|temporary failure in name resolution|nodename nor servname provided"
    r"|network is (?:unreachable|down)|\bEAI_AGAIN\b|\bENETUNREACH\b"
)
_NO_SERVER = (
    r"failed to connect to|connection (?:refused|timed out|reset)|operation timed out|no route to host"
    r"|(?:returned error:|http) (?:50[0234]|429)|empty reply from server|did not finish in \d+ seconds"
)
# A test's own output may quote such words; the error that ended a program stands at the end.
TAIL_CHARACTERS = 2000


@dataclass(frozen=True)
class StepResult:
    step: str
    exit_code: int
    # Its start and its end.
    output: str
    # Of one that failed: all of it, as plain text.
    whole_output: str = ""
    # The step's own time limit, where that ended it.
    timed_out_after: int | None = None
    # The hosts and files that the sandbox kept from it.
    blocked: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and self.timed_out_after is None

    @property
    def could_not_run(self) -> bool:
        """Whether its failure says nothing about the project, as when a program is missing."""
        is_missing = self.exit_code in (126, 127) or (
            self.exit_code == 2 and _MAKE_FOUND_NO_PROGRAM.search(self.output[-200:])
        )
        # bubblewrap exits with 1 too, without having started the command.
        return bool(
            is_missing or self.timed_out_after or (self.exit_code == 1 and self.output.startswith("bwrap: "))
        )

    def in_words(self) -> str:
        if self.timed_out_after:
            return f"The {self.step} command was ended at its time limit of {span(self.timed_out_after)}."
        last_line = shorten(summary_line(self.output), 200)
        return (
            f"The {self.step} command {describe_exit(self.exit_code)}"
            + (f": {last_line.rstrip('.')}." if last_line else ".")
            + (f" The sandbox blocked {listed(self.blocked)}." if self.blocked else "")
        )


def says_offline(output: str) -> bool:
    """Returns whether a command's output ends by saying that there is no network.

    A refused connection does not count, since it may be to the project's own database.
    """
    return bool(re.search(_NO_NETWORK, output[-TAIL_CHARACTERS:], re.IGNORECASE))


def says_remote_is_away(git_error: str) -> bool:
    return bool(re.search(f"{_NO_NETWORK}|{_NO_SERVER}", git_error, re.IGNORECASE))
