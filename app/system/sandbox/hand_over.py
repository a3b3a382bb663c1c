"""`hand_over.py SOCKET WORDS...`: has Dawnrun do a command's work outside, on this one's input and output."""

import json
import os
import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as outside:
        outside.connect(sys.argv[1])
        socket.send_fds(outside, [json.dumps([os.getcwd(), *sys.argv[2:]]).encode()], [0, 1, 2])  # noqa: PTH109 (a slow import)
        sys.exit(int(outside.recv(16) or 1))
