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
    given = b" ".join(value for name, value in request.headers if KEY_HEADER.fullmatch(name))
    found = {placeholder: key for placeholder, key in keys.items() if placeholder.encode() in given}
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
        if KEY_HEADER.fullmatch(name):
            # Another key would reach another account, which could then read what the run had sent.
            for placeholder, key in found.items():
                if placeholder.encode() in value:
                    headers.append((name, value.replace(placeholder.encode(), key.key.encode())))
        elif (own := keys.get(value.decode("latin-1"))) and own.header == name.decode().lower():
            headers += [(name, own.key.encode())] if own.url == model.url else []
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
