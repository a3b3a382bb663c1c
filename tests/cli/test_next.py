import pytest
import typer
from typer.testing import CliRunner

from app.cli.checking import next_times
from app.core.problems import Invalid


def run(*arguments):
    command = typer.Typer()
    command.command()(next_times)
    return CliRunner().invoke(command, arguments, catch_exceptions=False).stdout.splitlines()


def test_it_prints_five_times_by_default():
    assert len(set(run("* * * * *"))) == 5


@pytest.mark.parametrize("after", ["2027-03-13T02:30:00", "2027-03-13T07:30:00Z"])
def test_times_are_printed_with_the_zones_offset(after):
    times = run("30 2 * * *", "--zone", "America/New_York", "--after", after, "--count", "2")

    assert times == ["2027-03-14T03:00:00-04:00", "2027-03-15T02:30:00-04:00"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["0 24 * * *"], "hour field"),
        (["0 9 * * *", "--zone", "Mars/Base"], "Mars/Base"),
        (["0 9 * * *", "--after", "soon"], "ISO 8601"),
        (["0 9 * * *", "--after", "9999-12-30"], "9999"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(Invalid, match=cause):
        run(*arguments)
