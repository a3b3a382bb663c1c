"""How a chat's tools reach the server from inside the sandbox: what both ends must agree on."""

from dataclasses import dataclass

CHAT_TOOLS_SERVER = "dawnrun-chat"
CHAT_KEY_VARIABLE = "DAWNRUN_CHAT_KEY"
# The API's routes for changes again, each of which first asks the user.
PROPOSALS = "/chat/proposals"


@dataclass(frozen=True)
class ChatEndpoint:
    address: str
    key: str

    def address_and_key(self) -> tuple[str, str]:
        return self.address, self.key

    def for_changes(self) -> str:
        return PROPOSALS
