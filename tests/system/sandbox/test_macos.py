"""What sandbox-exec is told. None of it is run, since that takes a Mac."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from app.core.permissions.network import Destination
from app.runs.execution.network import hidden_services_in
from app.system.sandbox import sandbox as sandbox_module
from app.system.sandbox.network.rules import NetworkRules
from app.system.sandbox.seatbelt import seatbelt_profile
from app.system.sandbox.toolchains import MACOS_PROGRAMS, inherited_environment


@pytest.fixture
def on_a_mac(sandbox, clean_machine, monkeypatch):
    """Returns the lines of the profile and the variables that a sandbox would start with there."""
    monkeypatch.setattr(sandbox_module, "require_sandbox", lambda: None)
    monkeypatch.setattr(sys, "platform", "darwin")

    def on_a_mac(**rules):
        _, _, profile, _, *assignments = sandbox(**rules).wrap([], cwd=Path("/"))
        return profile.splitlines(), dict(each.split("=", 1) for each in assignments)

    return on_a_mac


def test_the_profile_hides_the_home_folder_and_opens_only_the_given_ports(sandbox, monkeypatch):
    monkeypatch.setenv("HOME", "/Users/ada")
    tree, own = Path("/Users/ada/trees/1"), Path("/Users/ada/data/home")
    shown = (Path("/Users/ada/.pyenv"), Path("/Users/ada"), Path("/Users/ada/data/token"))
    wall = sandbox(writable=(tree,), hidden=(own.parent,), home=own, shown=shown)

    profile = seatbelt_profile(wall.rules(), [4000])

    expected = [
        '(deny file-read-data (subpath "/Users/ada"))',
        '(allow file-read-data (subpath "/Users/ada/.pyenv"))',
        '(allow file-write* (subpath "/Users/ada/trees/1"))',
        '(allow file-read-data (literal "/Users/ada/trees"))',
        "(deny network*)",
        "(deny mach-lookup)",
        '(allow network-outbound (remote ip "localhost:4000"))',
    ]
    assert [line for line in profile.splitlines() if line in expected] == expected
    assert ("token" in profile, "SecurityServer" in profile, profile.count("remote ip")) == (False, False, 1)


def test_the_profile_puts_deeper_rules_later_and_quotes_paths(sandbox):
    tree = Path('/data/a "b"')
    wall = sandbox(writable=(tree,), read_only=(tree / ".git",), hidden=(Path("/data"),))

    lines = seatbelt_profile(wall.rules(), []).splitlines()

    expected = [
        "(deny file-write*)",
        '(deny file-read-data (subpath "/data"))',
        r'(allow file-read-data (subpath "/data/a \"b\""))',
        r'(allow file-write* (subpath "/data/a \"b\""))',
        r'(deny file-write* (subpath "/data/a \"b\"/.git"))',
    ]
    assert [line for line in lines if line in expected] == expected


@pytest.mark.parametrize("entry", ["127.0.0.1:*", "LOCALHOST:*", "*", "*:*", "127.0.0.1"])
def test_only_the_entry_for_every_local_port_opens_them_and_never_dawnruns(on_a_mac, entry):
    network = NetworkRules(named=(entry, "127.0.0.1:5432"))

    lines, variables = on_a_mac(network=network, server=Destination("127.0.0.1", 7878))

    every = [("allow", "*"), ("deny", 7878)] if entry in ("127.0.0.1:*", "LOCALHOST:*") else []
    expected = [*every, ("allow", variables["http_proxy"].rpartition(":")[2]), ("allow", 5432)]
    after = lines[lines.index("(deny network*)") :]
    assert [line for line in after if "remote ip" in line] == [
        f'({verdict} network-outbound (remote ip "localhost:{port}"))' for verdict, port in expected
    ]


@pytest.mark.parametrize(
    ("errors", "offered"),
    [
        ("Error: connect EPERM 127.0.0.1:50123 - Local (0.0.0.0:0)", ["127.0.0.1:*"]),
        ("    sock.connect(sa)\nPermissionError: [Errno 1] Operation not permitted", ["127.0.0.1:*"]),
        ("* What went wrong:\nCould not connect to the Gradle daemon.", ["127.0.0.1:*"]),
        ("dial tcp 127.0.0.1:5432: connect: operation not permitted", ["127.0.0.1:5432"]),
        ("touch: /etc/x: Operation not permitted", []),
        ("Error: connect ECONNREFUSED 127.0.0.1:50123", []),
    ],
)
def test_a_forbidden_connection_is_offered_by_the_narrowest_entry(on_a_mac, sandbox, errors, offered):
    assert list(hidden_services_in(errors, sandbox())) == offered
    assert hidden_services_in(errors, sandbox(network=NetworkRules(named=("127.0.0.1:*",)))) == {}


def test_codex_and_uv_get_their_services_but_no_other_programs_preferences(on_a_mac):
    lines, _ = on_a_mac()

    expected = [
        "(deny mach-lookup)",
        '(allow mach-lookup (global-name "com.apple.cfprefsd.agent"))',
        '(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"))',
        '(allow mach-lookup (local-name "com.apple.cfprefsd.agent"))',
        "(deny user-preference-read user-preference-write)",
        '(allow user-preference-read (preference-domain "com.openai.codex"))',
    ]
    assert [line for line in lines if line in expected] == expected


def test_certificates_come_from_the_systems_file_unless_the_user_has_one(on_a_mac, monkeypatch):
    assert inherited_environment(sandboxed=True)["SSL_CERT_FILE"] == "/private/etc/ssl/cert.pem"
    assert "SSL_CERT_FILE" not in inherited_environment(sandboxed=False)
    monkeypatch.setenv("SSL_CERT_FILE", "/etc/company.pem")
    assert inherited_environment(sandboxed=True)["SSL_CERT_FILE"] == "/etc/company.pem"


def test_each_command_gets_a_short_private_temporary_folder_that_every_tool_is_told_of(on_a_mac):
    home = Path("/Users/ada/Library/Application Support/dawnrun/runs/1/home")

    (lines, variables), (_, next_variables) = on_a_mac(home=home), on_a_mac(home=home)

    folder = variables["TMPDIR"]
    assert len(folder) < 45 and folder != next_variables["TMPDIR"]
    assert Path(folder).stat().st_mode & 0o777 == 0o700
    assert lines.index(f'(allow file-write* (subpath "{folder}"))') < lines.index(
        '(allow file-read-data file-write* (regex #"^/private/var/tmp/sh-thd-[0-9]+$"))'
    )
    assert (variables["TMPPREFIX"], variables["xcrun_db"]) == (f"{folder}/zsh", f"{folder}/xcrun_db")
    java = {f"-Duser.home={home}", f"-Djava.io.tmpdir={folder}", "-Djava.net.preferIPv4Stack=true"}
    assert java <= set(shlex.split(variables["JAVA_TOOL_OPTIONS"]))


def test_the_stand_in_for_mktemp_comes_just_before_apples(on_a_mac, monkeypatch):
    monkeypatch.setenv("PATH", "/opt/gnu/bin:/usr/bin:/bin")

    assert inherited_environment(sandboxed=True)["PATH"] == f"/opt/gnu/bin:{MACOS_PROGRAMS}:/usr/bin:/bin"


@pytest.mark.parametrize(
    ("words", "made", "is_folder"),
    [
        ("", "t/tmp.", False),
        ("-d", "t/tmp.", True),
        ("-dt mine", "t/mine.", True),
        ("-d here.XXX", "here.", True),
    ],
)
def test_the_stand_in_for_mktemp_uses_tmpdir_unless_it_is_given_a_template(tmp_path, words, made, is_folder):
    (tmp_path / "t").mkdir()
    environment = {"TMPDIR": f"{tmp_path}/t/", "PATH": os.defpath}

    name = subprocess.check_output([MACOS_PROGRAMS / "mktemp", *words.split()], cwd=tmp_path, env=environment)

    path = tmp_path / name.decode().strip()
    assert (str(path).startswith(f"{tmp_path}/{made}"), path.exists(), path.is_dir()) == (
        True,
        True,
        is_folder,
    )
