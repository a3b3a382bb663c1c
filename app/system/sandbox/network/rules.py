"""What one sandboxed command may reach, and who is told of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from app.core.permissions.actions import Decision, Verdict
from app.core.permissions.network import Destination


def _refuse(destination: Destination) -> Decision:
    return Decision(Verdict.REFUSE, "level", f"The sandbox does not allow {destination.pattern}.")


@dataclass(frozen=True)
class ModelKey:
    """An API key, and the base URL that alone may receive it."""

    url: str
    key: str = field(repr=False)
    # Where the user sends it in a header of their own, that header's name in lower case.
    header: str = ""
    # Whether it goes with a subscription's token, which the agent has and sends itself.
    is_beside_sign_in: bool = False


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
    # By the placeholder that the agent has for each.
    model_keys: Mapping[str, ModelKey] = field(default_factory=dict)
    # On macOS, where the proxy is to listen. With 0 it takes any free port.
    proxy_port: int = 0

    @property
    def all_named(self) -> tuple[str, ...]:
        return (*self.named, *self.model_hosts)

    def decide(self, destination: Destination) -> Decision:
        if destination.matching(self.model_hosts):
            return Decision(Verdict.ALLOW, "level", "It serves the agent's model or sign-in.")
        return self.judge(destination)
