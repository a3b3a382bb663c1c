"""Records each test of pytest and unittest. It runs in the project's Python, from 3.8 on."""

from __future__ import annotations

import contextlib
import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from typing import Any

HOOKS: str = globals()["HOOKS"]  # given by sitecustomize.py


def hide_hooks() -> None:
    """Keeps the hooks from the programs that tests start, whose results are not the project's."""
    for name, own in (("PYTHONPATH", HOOKS), ("PATH", f"{HOOKS}/bin")):
        os.environ[name] = ":".join(each for each in os.environ.get(name, "").split(":") if each != own)
    preload = f' -r "{HOOKS}/node_runners.cjs"'
    os.environ["NODE_OPTIONS"] = os.environ.get("NODE_OPTIONS", "").replace(preload, "")
    for name in ("PYTHONPATH", "PATH", "NODE_OPTIONS"):
        if not os.environ[name]:
            del os.environ[name]


class Recording:
    """One start of a runner. It takes what it needs at once, since tests may replace anything."""

    busy = False

    def __init__(self, runner: str) -> None:
        from json import dumps, load

        with open(f"{HOOKS}/settings.json") as file:
            settings = load(file)
        self.cwd, self.only, self.dumps = settings["cwd"], set(settings["only"]), dumps
        self.file = open(f"{HOOKS}/../results/{runner}-{os.urandom(8).hex()}", "w", buffering=1)
        Recording.busy = True
        hide_hooks()

    def write(self, entry: object) -> None:
        with contextlib.suppress(OSError):
            self.file.write(self.dumps(entry) + "\n")

    def close(self) -> None:
        Recording.busy = False
        with contextlib.suppress(OSError):
            self.file.close()


def patch_pytest(module: Any) -> None:
    from pluggy import HookimplMarker

    hook, get_config = HookimplMarker("pytest"), module.get_config

    class Plugin(Recording):
        def name(self, nodeid: str) -> str:
            path, colons, rest = nodeid.partition("::")
            return str(self.prefixes.get(path, path) + colons + rest)

        def record(self, report: Any) -> None:
            path = report.nodeid.partition("::")[0]
            self.prefixes.setdefault(path, os.path.normpath(f"{self.root}/{path}"))
            error = report.longreprtext if report.failed else ""
            outcome = "errored" if report.failed and report.when == "collect" else report.outcome
            self.write([self.name(report.nodeid), outcome, self.prefixes[path], error])

        @hook(hookwrapper=True)
        def pytest_load_initial_conftests(self, early_config: Any) -> Any:
            self.root = os.path.relpath(
                str(getattr(early_config, "rootpath", None) or early_config.rootdir), self.cwd
            )
            self.prefixes: dict[str, str] = {}
            self.ran = 0
            error = ((yield).excinfo or [None, None])[1]
            if isinstance(error, module.ConftestImportFailure):
                path = os.path.relpath(str(error.path), self.cwd)
                self.write([path, "errored", path, str(error)])

        @hook(tryfirst=True)
        def pytest_cmdline_main(self, config: Any) -> None:
            if any(getattr(config.option, name, False) for name in ("version", "help", "collectonly")):
                self.write("finished")
            # One failure must not hide the other tests' results.
            vars(config.option).update(maxfail=0, continue_on_collection_errors=True)
            if self.only:
                # A few tests are quicker without xdist's workers.
                vars(config.option).update(dist="no", tx=[], numprocesses=0, distload=False)
                self.files = {name.partition("::")[0] for name in self.only}

        @hook(tryfirst=True)
        def pytest_make_collect_report(self, collector: Any) -> Any:
            from _pytest import nodes, reports

            path = os.path.normpath(f"{self.root}/{collector.nodeid}")
            is_file = isinstance(collector, nodes.File) and not path.endswith("__init__.py")
            if self.only and is_file and path not in self.files and "::" not in str(collector.config.args):
                return reports.CollectReport(collector.nodeid, "passed", None, [])
            return None

        @hook(trylast=True)
        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            if self.only:
                names = [self.name(item.nodeid) for item in items]
                # The whole of a file runs if it has no test of one of the names.
                whole = {name.partition("::")[0] for name in self.only - set(names)}
                wanted = [name in self.only or name.partition("::")[0] in whole for name in names]
                items[:] = [item for item, is_wanted in zip(items, wanted) if is_wanted]

        def pytest_collectreport(self, report: Any) -> None:
            if not report.passed:
                self.record(report)

        def pytest_runtest_logreport(self, report: Any) -> None:
            self.ran += report.when == "setup"
            if report.failed or report.skipped or (report.passed and report.when == "call"):
                self.record(report)

        def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
            if exitstatus in (0, 1, 5) and self.ran >= session.testscollected:
                self.write("finished")
            if self.only and exitstatus == 5:
                session.exitstatus = 0

    def get_config_with_plugin(*args: Any, **options: Any) -> Any:
        config = get_config(*args, **options)
        if not Recording.busy:
            config.pluginmanager.register(plugin := Plugin("pytest"), "dawnrun")
            config.add_cleanup(plugin.close)
        return config

    module.get_config = get_config_with_plugin


def patch_unittest(module: Any) -> None:
    run, start = module.TextTestRunner.run, module.TestProgram.__init__

    def cases(suite: Any) -> list[Any]:
        is_suite = isinstance(suite, module.BaseTestSuite)
        return [case for each in suite for case in cases(each)] if is_suite else [suite]

    def name_of(test: Any) -> str:
        """A module that fails to load, and a class whose set-up fails, go by their own names."""
        name: str = getattr(getattr(test, "test_case", test), "id", str)()
        is_set_up = name.startswith(("setUp", "tearDown")) and "(" in name
        return name.split("(")[1][:-1] if is_set_up else name.replace("unittest.loader._FailedTest.", "")

    def is_test(test: Any) -> bool:
        return type(test).__name__ not in ("_FailedTest", "_ErrorHolder")

    def file_of(name: str) -> str | None:
        file = getattr(sys.modules.get(name), "__file__", None)
        return file or (file_of(name.rpartition(".")[0]) if "." in name else None)

    def is_among(name: str, only: set[str]) -> bool:
        return bool(name) and (name in only or is_among(name.rpartition(".")[0], only))

    def recorded_run(runner: Any, suite: Any) -> Any:
        if Recording.busy:
            return run(runner, suite)
        with contextlib.closing(Recording("unittest")) as recording:
            tests = cases(suite)
            wanted = [t for t in tests if is_among(name_of(t), recording.only) or not is_test(t)]
            if recording.only and wanted:
                suite, tests = module.TestSuite(wanted), wanted
            names, runner.failfast = [name_of(test) for test in tests], False
            result = run(runner, suite)
            failed = result.errors + result.failures + [(t, "It passed.") for t in result.unexpectedSuccesses]
            entries = [(name_of(t), "failed" if is_test(t) else "errored", error) for t, error in failed]
            skipped = result.skipped + result.expectedFailures
            entries += [(name_of(t), "skipped", "") for t, _ in skipped if not hasattr(t, "test_case")]
            others = {name for name, _, _ in entries}
            names = [name for name in names if not is_among(name, others)] if not result.shouldStop else []
            for name, outcome, error in entries + [(name, "passed", "") for name in names]:
                recording.write([name, outcome, file_of(name), error])
            if not result.shouldStop:
                recording.write("finished")
            return result

    def start_hidden(*args: Any, **options: Any) -> None:
        hide_hooks()
        start(*args, **options)

    module.TextTestRunner.run, module.TestProgram.__init__ = recorded_run, start_hidden


def patch_tox(_: Any) -> None:
    """tox gives its commands only the variables that the project lists."""
    from subprocess import Popen

    start = Popen.__init__

    def start_with_hooks(*args: Any, **options: Any) -> None:
        if variables := options.get("env"):
            path = ":".join(filter(None, [HOOKS, variables.get("PYTHONPATH")]))
            options["env"] = {"DAWNRUN_REPORTS": f"{HOOKS}/../reports", **variables, "PYTHONPATH": path}
        start(*args, **options)

    Popen.__init__ = start_with_hooks  # type: ignore[method-assign]


PATCHES = {"_pytest.config": patch_pytest, "unittest": patch_unittest, "tox.config": patch_tox}


class Patcher:
    """Patches a runner's module once the project has imported it."""

    def find_spec(self, name: str, path: Any = None, *_: object) -> Any:
        spec = PathFinder.find_spec(name, path) if name in PATCHES else None
        if not (spec and isinstance(spec.loader, SourceFileLoader)):
            return None
        load = spec.loader.exec_module
        vars(spec.loader).update(exec_module=lambda module: load(module) or PATCHES[name](module))
        return spec


sys.meta_path.insert(0, Patcher())
