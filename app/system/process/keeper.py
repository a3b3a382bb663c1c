"""A supervisor process for one command, which ends every process that the command started.

It does so when the command exits or the control socket to the server closes, which also happens when
the server is killed.

Every spawn starts a new Python for it, so it imports as little as it can. It signals only
children that it has not reaped, and their groups while those have members: the system cannot have
reused those ids.
"""

import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    # This is `signal` without its enums, whose imports would take a quarter of the keeper's start.
    import _signal as signal

GRACE_SECONDS = 1.0
# A process that is stuck in the kernel, or has become another user, may never exit.
GIVE_UP_SECONDS = 5.0
PR_SET_CHILD_SUBREAPER = 36


class Keeper:
    def __init__(self, control: int, sweeper: list[str] | None) -> None:
        self.control = control
        # The command that finds orphans by their tag, on systems where the keeper can't adopt them.
        self.sweeper = sweeper
        self.command = 0
        self.exit_code: int | None = None
        self.signals, wake = os.pipe()
        os.set_blocking(wake, False)
        os.set_inheritable(control, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def start(self, argv: list[bytes], environment: dict[bytes, bytes]) -> None:
        if not self.sweeper:
            import ctypes

            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        os.environb[b"PATH"] = environment.get(b"PATH", os.defpath.encode())
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        self.command = os.posix_spawnp(argv[0], argv, environment, setpgroup=0, setsigdef=ignored_by_python)
        # The command alone holds its streams, so that both ends see them close.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)

    def watch(self) -> None:
        """Waits until the command exits, the control socket closes, or the keeper is told to terminate."""
        while self.reap() and self.exit_code is None:
            if self.control in select.select([self.control, self.signals], [], [])[0]:
                return
            if set(os.read(self.signals, 4096)) != {signal.SIGCHLD}:
                return

    def end_everything(self) -> None:
        if self.sweeper:
            # macOS hides the tag of its own programs, such as `sleep`, so the group is signalled too.
            if self.exit_code is not None:
                self.end_group()
            os.spawnv(os.P_WAIT, self.sweeper[0], self.sweeper)
        was_running = self.exit_code is None
        began = time.monotonic()
        warned = set()
        while self.reap() and (waited := time.monotonic() - began) < GIVE_UP_SECONDS:
            for child in self.children():
                if waited > GRACE_SECONDS:
                    signal_with_group(child, signal.SIGKILL)
                elif child not in warned:
                    signal_with_group(child, signal.SIGTERM)
                    warned.add(child)
            if select.select([self.signals], [], [], 0.05)[0]:
                os.read(self.signals, 4096)
        if self.sweeper and was_running:
            self.end_group()

    def end_group(self) -> None:
        """Ends the reaped command's group. Call it at once: an empty group's id can be reused."""
        deadline = time.monotonic() + GRACE_SECONDS
        try:
            os.killpg(self.command, signal.SIGTERM)
            while time.monotonic() < deadline:
                time.sleep(0.02)
                os.killpg(self.command, 0)
            os.killpg(self.command, signal.SIGKILL)
        except (ProcessLookupError, PermissionError):
            return

    def reap(self) -> bool:
        """Collects the children that have exited, and returns whether any is left."""
        try:
            while (exited := os.waitpid(-1, os.WNOHANG))[0]:
                if exited[0] == self.command and self.exit_code is None:
                    self.exit_code = os.waitstatus_to_exitcode(exited[1])
        except ChildProcessError:
            return False
        return True

    def children(self) -> list[int]:
        if self.sweeper:
            return [self.command]
        return [int(name) for name in os.listdir("/proc") if name.isdigit() and is_child(int(name))]  # noqa: PTH208

    def report(self, number: int) -> None:
        try:
            os.write(self.control, bytes([number]))
        except OSError:
            return  # The server has gone.


def is_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def signal_with_group(child: int, number: int) -> None:
    try:
        (os.killpg if os.getpgid(child) == child else os.kill)(child, number)
    except (ProcessLookupError, PermissionError):
        return


def exit_as(code: int) -> None:
    if code < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def main() -> None:
    """Reads what to run from the control socket, and supervises it.

    It reports two bytes there: the errno of the start, and then 0 once every process has ended.
    """
    # select() takes only low numbers, and a busy server hands out high ones.
    control = os.dup(int(sys.argv[1]))
    os.close(int(sys.argv[1]))
    with open(control, "rb", closefd=False) as stream:
        argv, environment, sweeper = marshal.load(stream)
    keeper = Keeper(control, sweeper)
    try:
        keeper.start(argv, environment)
    except OSError as error:
        keeper.report(error.errno or 1)
        os._exit(127)
    keeper.report(0)
    keeper.watch()
    keeper.end_everything()
    keeper.report(0)
    exit_as(-signal.SIGKILL if keeper.exit_code is None else keeper.exit_code)
