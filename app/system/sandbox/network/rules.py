"""What one sandboxed command may reach, and who is told of it."""

from collections.abc import Callable
from dataclasses import dataclass

from app.core.permissions.network import Destination
from app.core.permissions.verdicts import Decision, Verdict


def _refuse(destination: Destination) -> Decision:
    return Decision(Verdict.REFUSE, "level", f"The sandbox does not allow {destination.pattern}.")


@dataclass(frozen=True)
class NetworkRules:
    # It may block, and is called before the host's name is looked up.
    judge: Callable[[Destination], Decision] = _refuse
    # Gets each decision, and for a refusal the entry of `allowed_hosts` that would lift it.
    report: Callable[[Destination, Decision, str | None], None] = lambda destination, decision, entry: None
    # Is told whether each allowed connection could be made, since a host that is down is an outage.
    connected: Callable[[Destination, bool], None] = lambda destination, succeeded: None
    # A service of this machine is reached only if one of these gives its host and port.
    named: tuple[str, ...] = ()
    # Allowed without being judged.
    model_hosts: tuple[str, ...] = ()
    # What an agent contacts of its own accord and works without. Blocking them is no news.
    optional_hosts: tuple[str, ...] = ()

    @property
    def all_named(self) -> tuple[str, ...]:
        return (*self.named, *self.model_hosts)

    def decide(self, destination: Destination) -> Decision:
        if destination.matching(self.model_hosts):
            return Decision(Verdict.ALLOW, "level", "It serves the agent's model or sign-in.")
        return self.judge(destination)
