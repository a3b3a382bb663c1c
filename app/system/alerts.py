"""Sends alerts through Apprise or to a plain webhook. An address is a secret, so no message repeats it."""

import logging
import re
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from app.core.problems import Conflict, Invalid, Unavailable
from app.core.text.mentions import for_chat

if TYPE_CHECKING:
    from apprise import NotifyBase

TIME_LIMIT_SECONDS = 20.0
ADDRESS_CHARACTERS = 2000
# A service with a limit in this range gets a long message in parts. Below it are text messages, which cost
# money each, and above it mail, webhooks and ntfy, which take any length.
SPLIT_AT_LIMITS = range(1000, 7000)
# Most of Apprise's services log the HTTP status like this. A timeout and a rate limit pass with time.
_REFUSAL = re.compile(r"\b(error=|It answered )[34](?!08|25|29)\d\d\b")
_WEB_ADDRESS = re.compile(
    r"https?://([^\s/?#@\[\]]+@)?([\w.-]+|\[::1\])(:\d{1,5})?([/?]\S*)?", re.ASCII | re.I
)

logging.getLogger("apprise").propagate = False


def check_address(url: str) -> None:
    _service(url)


def describe(url: str) -> str:
    """Names the address by its service and host.

    Apprise's own masking is not used, since it leaves paths, topics and headers readable.
    """
    if (service := _service(url)) is None:
        address = urlsplit(url.strip())
        return f"Webhook ({address.scheme}://{address.netloc.rpartition('@')[2]}/…)"
    scheme, _, rest = service.url(privacy=True).partition("://")  # type: ignore[no-untyped-call]
    host = re.split("[/?]", rest)[0].rpartition("@")[2]
    # A lone word in the host's place is often a topic or a token.
    shown = host if re.fullmatch(r"localhost(:\d+)?|[\w-]+(\.[\w-]+)+(:\d+)?", host) else ""
    return f"{service.service_name} ({scheme}://{shown}{'/' if shown else ''}…)"


def deliver(url: str, title: str, body: str) -> None:
    """Sends an alert. Raises Unavailable if trying again may help, and Conflict if it was refused."""
    title, service = " ".join(title.split()), _service(url)
    cause = (
        _notify(service, url, title, body or title) if service else _post(url.strip(), title, body or title)
    )
    if cause is not None:
        shown = describe(url)
        raise (Conflict if _REFUSAL.search(cause) else Unavailable)(
            f"The alert to {shown} was not delivered. {_without_secrets(cause, url, shown)[:500]} "
            "Check the address and the network."
        )


def _notify(service: "NotifyBase", url: str, title: str, body: str) -> str | None:
    """Sends through Apprise, and returns why that failed, if it did."""
    from apprise import Apprise, NotifyFormat, OverflowMode

    if len(body) > service.body_maxlen and service.body_maxlen in SPLIT_AT_LIMITS and "overflow=" not in url:
        service.overflow_mode = OverflowMode.SPLIT
    with Apprise(service).notify(
        title=for_chat(title),
        body=for_chat(body),
        body_format=NotifyFormat.TEXT,
        interpret_escapes=False,
        timeout=TIME_LIMIT_SECONDS,
    ) as result:
        if result:
            return None
        said = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
        return f"No answer in {TIME_LIMIT_SECONDS:g} seconds." if result.timeout_count else said


def _post(url: str, title: str, body: str) -> str | None:
    """Posts JSON, and returns why that failed, if it did. Apprise would take the query for its options."""
    import httpx

    # The fields of json://, and the one that chat servers such as Mattermost read.
    text = for_chat(f"{title}\n{body}")
    alert = {"version": "1.0", "type": "info", "title": title, "message": body, "text": text}
    is_local = urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")
    try:
        with httpx.stream(
            "POST", url, json=alert, timeout=TIME_LIMIT_SECONDS, trust_env=not is_local
        ) as reply:
            return None if reply.is_success else f"It answered {reply.status_code}."
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return f"It did not answer ({error})."


def _service(url: str) -> "NotifyBase | None":
    """Returns Apprise's service for the address, or None for a plain webhook."""
    from apprise import Apprise, AppriseAsset

    url = url.strip()
    if len(url) > ADDRESS_CHARACTERS:
        raise Invalid(f"An alert address can have {ADDRESS_CHARACTERS:,} characters at most.", field="url")
    asset = AppriseAsset(app_id="Dawnrun", app_desc="Dawnrun", image_url_mask="", image_url_logo="")
    # Apprise would take what follows a space for part of the first address.
    service = None if re.search(r"\s\w+://|[\r\n]", url) else Apprise.instantiate(url, asset=asset)
    if service is None and not _WEB_ADDRESS.fullmatch(url):
        raise Invalid(
            "This is not an alert address that works on this machine. Enter a webhook's https:// address, "
            "or one Apprise URL, such as ntfy://topic or slack://token/channel.",
            field="url",
        )
    return service


def _without_secrets(text: str, url: str, shown: str) -> str:
    parts = {part for spelling in (url, unquote(url)) for part in re.split(r"[:/?&=@#,\s]", spelling)}
    for part in sorted(parts, key=len, reverse=True):
        if len(part) > 3 and part not in shown:
            text = text.replace(part, "…")
    return text
