"""Adds a model's key to an agent's request outside the sandbox, where the agent has only a placeholder."""

import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import h11
import truststore

from app.system.sandbox.network.outbound import Refused
from app.system.sandbox.network.rules import ModelKey

# A server might repeat any other header in its reply.
KEY_HEADER = re.compile(rb"(?i)authorization|[\w-]*api-?key")
# Those that agents read, besides the SSL_CERT_FILE and SSL_CERT_DIR that OpenSSL does.
CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")


def with_key(request: h11.Request, keys: Mapping[str, ModelKey]) -> tuple[h11.Request, ModelKey]:
    """Returns the request with the key in place of its placeholder, and the model that it is for."""
    found = {
        placeholder: key
        for placeholder, key in keys.items()
        for name, value in request.headers
        if placeholder.encode() in value and (KEY_HEADER.fullmatch(name) or name == key.header.encode())
    }
    if len({key.url for key in found.values()}) != 1:
        raise Refused(403, "Blocked by Dawnrun's sandbox. Only the agent's requests to its model pass here.")
    model = next(iter(found.values()))
    path = unquote(request.target.decode().partition("?")[0])
    is_below = f"{path}/".startswith(unquote(urlsplit(model.url).path).rstrip("/") + "/")
    if not is_below or re.search(r"^//|\.\.|[\\%#]", path) or request.method not in (b"GET", b"POST"):
        raise Refused(403, "Blocked by Dawnrun's sandbox. The key is only for the model's own address.")
    if b"upgrade" in dict(request.headers):
        raise Refused(426, "The model is reached over plain HTTP from the sandbox.")
    headers = []
    for name, value in request.headers.raw_items():
        is_key = KEY_HEADER.fullmatch(name)
        own = [each for each, key in found.items() if is_key or name.lower() == key.header.encode()]
        if placeholder := next((each for each in own if each.encode() in value), None):
            headers.append((name, value.replace(placeholder.encode(), found[placeholder].key.encode())))
        elif is_key:
            # Another key would reach another account, which could then read what the run had sent.
            headers += [(name, value)] if model.is_beside_sign_in else []
        # Uncompressed, an error that repeats the key can be masked.
        elif name.lower() != b"accept-encoding":
            headers.append((name, value))
    return h11.Request(method=request.method, target=request.target, headers=headers), model


def tls_context() -> ssl.SSLContext:
    """Trusts the system's certificates, and those that the user has named for their agents."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for file in filter(None, map(os.environ.get, ("SSL_CERT_FILE", *CERTIFICATE_VARIABLES))):
        with suppress(OSError):
            context.load_verify_locations(file)
    return context
