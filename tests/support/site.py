"""A web server on loopback that also passes for a company's proxy, and commands that call it."""

import shlex
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import LoopbackServer

_FETCH = """
import http.client, os, sys, urllib.parse
for url in sys.argv[2:]:
    parts, proxy = urllib.parse.urlsplit(url), urllib.parse.urlsplit(os.environ["http_proxy"])
    connection = http.client.HTTPConnection(parts.netloc if sys.argv[1] == "direct" else proxy.netloc)
    if sys.argv[1] == "tunnel":
        connection.set_tunnel(parts.netloc)
    try:
        connection.request("GET", url if sys.argv[1] == "proxy" else parts.path or "/")
        reply = connection.getresponse()
        print(reply.status, reply.read().decode().strip())
    except OSError as error:
        print(error)
"""


def fetch(*urls, by="proxy"):
    """`by` is "direct", "proxy" for a plain request to it, or "tunnel" for CONNECT."""
    return shlex.join(["python3", "-c", _FETCH, by, *urls])


class Site(LoopbackServer):
    def __init__(self, page="served"):
        super().__init__(_Handler)
        self.page = page
        # Each request's method and target, and each Proxy-Authorization.
        self.requests, self.logins = [], []
        self.url = f"http://{self.host}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._accept()
        self.wfile.write(self.server.page.encode())

    def do_CONNECT(self):
        """It plays the far end of the tunnel itself."""
        self._accept()
        self.handle_one_request()

    def _accept(self):
        self.server.requests.append(f"{self.command} {self.path}")
        self.server.logins += self.headers.get_all("Proxy-Authorization", [])
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
