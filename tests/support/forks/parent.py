"""`parent.py PROGRAM LISTENER`: imports what the program needs, and forks it for each connection."""

import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

IMPORTS = {
    "app": """
        app.cli.main app.server app.system.client app.mcp.server app.mcp.tools app.worker.main
        app.cli.automations.editing app.cli.automations.files app.cli.automations.sharing
        app.agents.acp.conversation alembic.command app.store.postgres.database app.github.client
    """,
    "app.agents.builtin": """
        app.agents.builtin.agent pydantic_ai.models.anthropic pydantic_ai.models.openai
        pydantic_ai.providers.anthropic pydantic_ai.providers.openai anthropic.resources openai.resources
    """,
}


def next_caller(listener):
    """Returns, in a child, each connection. The parent itself exits when its input ends."""
    while select.select([listener, 0], [], [])[0] == [listener]:
        channel, _ = listener.accept()
        if not os.fork():
            listener.close()
            return channel
        channel.close()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def watch(program, channel):
    """Tells the stand-in how the program has ended, and kills the program if the stand-in goes first."""

    def kill_if_deserted():
        with suppress(OSError):
            channel.recv(1)
        with suppress(ProcessLookupError):
            os.killpg(program, signal.SIGKILL)

    threading.Thread(target=kill_if_deserted, daemon=True).start()
    with suppress(OSError):
        channel.sendall(b"%d\n" % program)
    code = os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])
    with suppress(OSError):
        channel.sendall(b"%d\n" % code)
    os._exit(0)


def main(name, listener):
    gc.disable()
    for module in IMPORTS[name].split():
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    channel = next_caller(socket.socket(fileno=int(listener)))
    streams = socket.recv_fds(channel, 1, 3)[1]
    with channel.makefile("rb") as request:
        arguments, environment, folder = marshal.load(request)
    if program := os.fork():
        os.setpgid(program, program)
        for each in streams:
            os.close(each)
        watch(program, channel)
    channel.close()
    for number, each in enumerate(streams):
        os.dup2(each, number)
        os.close(each)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    # A suite that was started in the background ignores SIGINT, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv[1:] = arguments
    runpy.run_module(name, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
