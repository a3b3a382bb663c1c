"""Finds the running server and calls its JSON API, for the command line, MCP and the assistant's tools."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

from filelock import FileLock, Timeout

from app.core.problems import Conflict, Invalid, NoServer, NotFound, Problem, Unavailable
from app.system.data_folder import DataFolder
from app.system.process.tree import require_outside_a_run
from app.system.settings import Settings, load_settings

# The server imports this module with the commands, and httpx would add 6 MiB to it.
if TYPE_CHECKING:
    import httpx

API = "/api/v1"
# Deleting an automation can take a while, since it first keeps unreviewed work as branches.
TIMEOUT_SECONDS = 300
PAGE_SIZE = 1000
ASSISTANT_TOOLS_SERVER = "dawnrun-chat"
ASSISTANT_KEY_VARIABLE = "DAWNRUN_CHAT_KEY"
# The prefix of a second copy of the API's routes for changes, in which each change first asks the user.
PROPOSALS = "/chat/proposals"

Json = dict[str, Any]


def running_at(folder: DataFolder) -> str | None:
    """Returns the running server's address, or None.

    It checks the server's lock, because a crash leaves the address file behind and another program may
    have the port by now.
    """
    try:
        address = folder.server_address.read_text().strip()
        with FileLock(folder.locks / "server", blocking=False):
            return None
    except Timeout:
        return address
    except OSError:
        return None


class Endpoint(Protocol):
    """Where requests go, and with which key."""

    def address_and_key(self) -> tuple[str, str]: ...

    def for_changes(self) -> str:
        """Returns the path prefix for requests that change something, or raises if none may be made."""


@dataclass(frozen=True)
class UserEndpoint:
    settings: Settings

    def address_and_key(self) -> tuple[str, str]:
        folder = self.settings.folder
        if (address := running_at(folder)) is None:
            raise NoServer(
                f"Dawnrun is not running with the data folder {folder.root}. "
                "Start it with `dawnrun`, or keep it running with `dawnrun service install`."
            )
        return address, self.settings.access_token()

    def for_changes(self) -> str:
        require_outside_a_run()
        return API


@dataclass(frozen=True)
class AssistantEndpoint:
    """How the assistant's tools reach the server from the sandbox."""

    address: str
    key: str

    def address_and_key(self) -> tuple[str, str]:
        return self.address, self.key

    def for_changes(self) -> str:
        return PROPOSALS


class Client:
    """Calls the API. It looks up the server's address for each request, since the server may restart."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    def get(self, path: str, **params: Any) -> Json:
        found: Json = self.fetch(path, **params).json()
        return found

    def fetch(self, path: str, **params: Any) -> "httpx.Response":
        return self._send("GET", API + path, params, None)

    def each(self, path: str, *, cursor: int | None = None, **params: Any) -> Iterator[Json]:
        while True:
            page = self.get(path, cursor=cursor, limit=PAGE_SIZE, **params)
            yield from page["items"]
            if (cursor := page["next"]) is None:
                return

    def titles(self) -> dict[int, str]:
        """Returns the name to show for each automation, by its id."""
        return {each["id"]: each["title"] for each in self.each("/automations")}

    def latest_run(self, automation_id: int | None = None, *, status: str | None = None) -> Json | None:
        runs: list[Json] = self.get("/runs", automation_id=automation_id, status=status, limit=1)["items"]
        return runs[0] if runs else None

    def change(self, method: str, path: str, body: Json | None = None, **params: Any) -> "httpx.Response":
        return self._send(method, self.endpoint.for_changes() + path, params, body)

    def _send(self, method: str, path: str, params: Json, body: Json | None) -> "httpx.Response":
        import httpx

        address, key = self.endpoint.address_and_key()
        given = {name: value for name, value in params.items() if value is not None}
        # Outside /api, the second header is what asks for refusals as JSON.
        headers = {b"Authorization": f"Bearer {key}".encode(), b"HX-Request": b"true"}
        try:
            response = _http().request(method, address + path, params=given, json=body, headers=headers)
        except UnicodeEncodeError:
            raise Invalid("An argument is not UTF-8 text. Check the terminal's encoding.") from None
        except httpx.TransportError as error:
            raise NoServer(
                f"Dawnrun did not answer at {address} ({type(error).__name__}). Check that it is running."
            ) from None
        if not response.is_success:
            raise _problem(response)
        return response


def connect() -> Client:
    return Client(UserEndpoint(load_settings()))


def connect_to_change() -> Client:
    """Returns a client for a command that changes something, or raises inside a run.

    It checks before connecting, because in the sandbox it would seem that no server is running.
    """
    require_outside_a_run()
    return connect()


@cache
def _http() -> "httpx.Client":
    import httpx

    # A proxy from the environment could read the token. Plain HTTP on loopback needs no certificates.
    return httpx.Client(trust_env=False, verify=False, timeout=TIMEOUT_SECONDS)


def _problem(response: "httpx.Response") -> Problem:
    if response.status_code == 401:
        return Problem("Dawnrun refused the token. If it was started with DAWNRUN_TOKEN, set that here too.")
    if "json" not in response.headers.get("content-type", ""):
        return Problem(f"Dawnrun met a fault (HTTP {response.status_code}). Its log has more.")
    mistake = response.json()
    message = f"{mistake['field']}: {mistake['message']}" if mistake["field"] else mistake["message"]
    kinds = {kind.http_status: kind for kind in (Invalid, NotFound, Conflict, Unavailable)}
    return kinds.get(response.status_code, Problem)(message)
