"""A webhook on loopback that keeps what it is sent.

with Receiver() as receiver:
    deliver(receiver.url, "Title", "Body")
    assert receiver.wait_for(1)[0]["message"] == "Body"
"""

import json
import threading
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import LoopbackServer


class Receiver(LoopbackServer):
    def __init__(self, status=200):
        super().__init__(_Handler)
        # What it answers; a test may change it at any time.
        self.status = status
        # Apprise's JSON, with `title` and `message`. Refused alerts are here too.
        self.alerts = []
        self.paths = []
        # An alert whose title has this text gets a 500 whatever the status is.
        self.chokes_on = None
        self.arrived = threading.Condition()
        self.url = f"json://{self.host}/alerts"

    def wait_for(self, count, timeout=20):
        with self.arrived:
            assert self.arrived.wait_for(lambda: len(self.alerts) >= count, timeout), self.alerts
            return list(self.alerts)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.arrived:
            self.server.alerts.append(alert)
            self.server.paths.append(self.path)
            self.server.arrived.notify_all()
        chokes = self.server.chokes_on and self.server.chokes_on in alert["title"]
        self.send_response(500 if chokes else self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
