"""A project with a quick check, in which each file under parts/ is a test that fails if it says so."""

from tests.support.repositories import commit

RUNNER = r"""
BEGIN { out = ENVIRON["DAWNRUN_REPORTS"] "/all.xml"; print "<testsuite>" > out }
FNR == 1 {
  broken += is_broken = /^broken/
  print "<testcase name='" substr(FILENAME, 7) "'>" (is_broken ? "<failure/>" : "") "</testcase>" > out
}
END { print "</testsuite>" > out; exit broken > 0 }
"""
FIELDS = {
    "check_command": "sh check.sh",
    "only_if_check_fails": True,
    "trigger": {"kind": "daily", "time": "03:00"},
}


def start(repo):
    commit(repo, "runner.awk", RUNNER)
    commit(repo, "check.sh", "awk -f runner.awk parts/*\n")
    set_part(repo, "spare", "fine")


def set_part(repo, name, first_line, last_line="end"):
    return commit(repo, f"parts/{name}", f"{first_line}\n\n\n\n{last_line}\n", f"Edit {name}")


def mend(name="*", to="mended"):
    return f"sed -i 's/^broken.*/{to}/' parts/{name}"
