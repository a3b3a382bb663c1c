"""The names and the endpoint by which the assistant's tools reach the server from the sandbox."""

from dataclasses import dataclass

ASSISTANT_TOOLS_SERVER = "dawnrun-chat"
ASSISTANT_KEY_VARIABLE = "DAWNRUN_CHAT_KEY"
# The prefix of a second copy of the API's routes for changes, in which each change first asks the user.
PROPOSALS = "/chat/proposals"


@dataclass(frozen=True)
class AssistantEndpoint:
    address: str
    key: str

    def address_and_key(self) -> tuple[str, str]:
        return self.address, self.key

    def for_changes(self) -> str:
        return PROPOSALS
