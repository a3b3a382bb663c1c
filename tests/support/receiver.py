"""A webhook on loopback that keeps what it is sent.

with Receiver() as receiver:
    deliver(receiver.url, "Title", "Body")
    assert receiver.wait_for(1)[0]["message"] == "Body"
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(ThreadingHTTPServer):
    def __init__(self, status=200):
        super().__init__(("127.0.0.1", 0), _Handler)
        # What it answers; a test may change it at any time.
        self.status = status
        # Apprise's JSON, with `title` and `message`. Refused alerts are here too.
        self.alerts = []
        self.arrived = threading.Condition()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.host}/alerts"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def wait_for(self, count, timeout=20):
        with self.arrived:
            assert self.arrived.wait_for(lambda: len(self.alerts) >= count, timeout), self.alerts
            return list(self.alerts)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.arrived:
            self.server.alerts.append(alert)
            self.server.arrived.notify_all()
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
