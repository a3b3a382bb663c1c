"""`stand_in.py SOCKET ARGUMENTS...`: has the program forked, passes signals on, and ends as it does."""

import marshal
import os
import signal
import socket
import sys
from contextlib import suppress

# These two cannot be caught, so others are sent in their place.
STANDS_FOR = {signal.SIGUSR1: signal.SIGKILL, signal.SIGUSR2: signal.SIGSTOP}
PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCONT, *STANDS_FOR)


def main(address, *arguments):
    def pass_on(number, _frame):
        with suppress(ProcessLookupError):
            os.kill(program, STANDS_FOR.get(number, number))

    signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(address)
    socket.send_fds(channel, [b"."], [0, 1, 2])
    channel.sendall(marshal.dumps((arguments, dict(os.environ), os.getcwd())))  # noqa: PTH109 (a slow import)
    answers = channel.makefile("rb")
    program = int(answers.readline())
    for number in PASSED_ON:
        signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON)
    # The program alone holds the streams, so that the other end sees them close.
    os.closerange(0, 3)
    if (code := int(answers.readline())) < 0:
        if -code in PASSED_ON:
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
