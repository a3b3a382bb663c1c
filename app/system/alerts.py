"""Sends alerts through Apprise. An address is a secret, so no message or log repeats it."""

import logging
import re
from typing import TYPE_CHECKING
from urllib.parse import unquote

from app.core.problems import Conflict, Invalid, Unavailable

if TYPE_CHECKING:
    from apprise import NotifyBase

TIME_LIMIT_SECONDS = 20.0
ADDRESS_CHARACTERS = 2000
# Most of Apprise's services log the HTTP status like this. A timeout and a rate limit pass with time.
_REFUSAL = re.compile(r"\berror=4(?!08|25|29)\d\d\b")

logging.getLogger("apprise").propagate = False


def check_address(url: str) -> None:
    _service(url)


def describe(url: str) -> str:
    """Names the address by its service and host.

    Apprise's own masking is not used, since it leaves paths, topics and headers readable.
    """
    service = _service(url)
    scheme, _, rest = service.url(privacy=True).partition("://")  # type: ignore[no-untyped-call]
    host = re.split("[/?]", rest)[0].rpartition("@")[2]
    # A lone word in the host's place is often a topic or a token.
    shown = host if re.fullmatch(r"localhost(:\d+)?|[\w-]+(\.[\w-]+)+(:\d+)?", host) else ""
    return f"{service.service_name} ({scheme}://{shown}{'/' if shown else ''}…)"


def deliver(url: str, title: str, body: str) -> None:
    """Raises Unavailable if trying again may help, and Conflict if the service refused the alert."""
    from apprise import Apprise, NotifyFormat

    with Apprise(_service(url)).notify(
        title=" ".join(title.split()),
        body=body or title,
        body_format=NotifyFormat.TEXT,
        interpret_escapes=False,
        timeout=TIME_LIMIT_SECONDS,
    ) as result:
        if result:
            return
        said = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
        cause = f"No answer in {TIME_LIMIT_SECONDS:g} seconds." if result.timeout_count else said
    shown = describe(url)
    raise (Conflict if _REFUSAL.search(cause) else Unavailable)(
        f"The alert to {shown} was not delivered. {_without_secrets(cause, url, shown)[:500]} "
        "Check the address and the network."
    )


def _service(url: str) -> "NotifyBase":
    from apprise import Apprise, AppriseAsset

    url = url.strip()
    if len(url) > ADDRESS_CHARACTERS:
        raise Invalid(f"An alert address can have {ADDRESS_CHARACTERS:,} characters at most.", field="url")
    asset = AppriseAsset(app_id="Dawnrun", app_desc="Dawnrun", image_url_mask="", image_url_logo="")
    # Apprise would take what follows a space for part of the first address.
    service = None if re.search(r"\s\w+://|[\r\n]", url) else Apprise.instantiate(url, asset=asset)
    if service is None:
        raise Invalid(
            "This is not an alert address that works on this machine. Enter one Apprise URL, such as "
            "ntfy://topic, slack://token/channel or, for a webhook, jsons://host/path.",
            field="url",
        )
    return service


def _without_secrets(text: str, url: str, shown: str) -> str:
    parts = {part for spelling in (url, unquote(url)) for part in re.split(r"[:/?&=@#,\s]", spelling)}
    for part in sorted(parts, key=len, reverse=True):
        if len(part) > 3 and part not in shown:
            text = text.replace(part, "…")
    return text
