"""A real SMTP server on loopback that keeps the mail it accepts."""

import socket
from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller


class Mailbox:
    def __init__(self, port):
        self.url = f"mailto://127.0.0.1:{port}?from=dawnrun@example.com&to=ada@example.com"
        self.messages = []
        # What it answers; a test may change it at any time.
        self.reply = "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        if self.reply.startswith("250"):
            self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return self.reply


@contextmanager
def mailbox():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(box := Mailbox(port), hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    try:
        yield box
    finally:
        server.stop()
