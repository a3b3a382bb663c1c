"""What sandbox-exec is told. None of it is run, since that takes a Mac."""

from pathlib import Path

from app.system.sandbox.seatbelt import seatbelt_profile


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
        '(allow network-outbound (remote ip "localhost:4000"))',
        "(deny mach-lookup)",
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
