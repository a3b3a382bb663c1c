"""The first program inside the sandbox on Linux: `listen.py SOCKET PORTS COMMAND...`.

It listens on ports of the sandbox's own loopback, passes those sockets to the gateway outside, and
then becomes the command. Every command starts it, so it imports as little as it can.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
else:
    import _signal as signal
    import _socket as socket


def listening(ports: list[int]) -> "list[socket.socket]":
    listeners = []
    for port in ports:
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            try:
                listener = socket.socket(family)
                listener.bind((address, port))
                listener.listen(256)
                listeners.append(listener)
            except OSError as error:
                # Many machines have no IPv6.
                if family == socket.AF_INET:
                    print(f"Port {port} cannot be forwarded: {error.strerror}.", file=sys.stderr, flush=True)
    return listeners


def main() -> None:
    _, gateway, ports, *command = sys.argv
    listeners = listening([int(port) for port in ports.split(",")])
    descriptors = b"".join(each.fileno().to_bytes(4, sys.byteorder) for each in listeners)
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(gateway)
    channel.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)])
    # The gateway closes the channel once nothing else can connect to it.
    channel.recv(1)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main()
