"""Real `dawnrun worker` processes, each with a data folder of its own."""

import os
import signal
import subprocess

from tests.support import fake_agent, forks
from tests.support.servers import TOKEN


class Workers:
    def __init__(self, folder, url, *, environment=None):
        self._folder, self._url = folder, url
        self._environment = environment or os.environ
        self._started = []

    def home(self, name):
        return self._folder / f"worker-{name}"

    def launch(self, name="one", *, host="box", lease=60, seats=4, url=None):
        """The same name means the same data folder, which offers the scriptable agent as `remote`."""
        home = self.home(name)
        home.mkdir(exist_ok=True)
        (home / "config.toml").write_text(
            f"max_parallel_runs = {seats}\n[agents.remote]\ncommand = {fake_agent.COMMAND}\n"
        )
        settings = {"DAWNRUN_HOME": str(home), "DAWNRUN_DATABASE_URL": url or self._url}
        # Of these, only the second passes into the sandbox.
        settings |= {"WORKER": name, "LOGNAME": name}
        argv = [*forks.command("app"), "worker", "--host", host, "--lease", str(lease)]
        # Text that ends as a secret begins is held back, so a random token would stall some tests.
        environment = {**self._environment, **settings, "DAWNRUN_TOKEN": TOKEN}
        process = forks.Process(argv, env=environment, cwd=self._folder, stdout=subprocess.PIPE, text=True)
        self._started.append(process)
        return process

    def start(self, name="one", **options):
        return joined(self.launch(name, **options))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        for process in self._started:
            with process:
                try:
                    process.wait(30)
                finally:
                    process.kill()


def joined(process):
    """Wait until the worker has joined, or joined again."""
    assert process.stdout.readline().startswith("Working as the host")
    return process


def stop(process):
    process.terminate()
    assert process.wait(30) == 0
