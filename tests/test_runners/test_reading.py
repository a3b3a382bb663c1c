"""JUnit XML from any program, and folders that hold what they should not."""

import os

import pytest

from app.core.evidence.results import Outcome, Report, Result
from app.test_runners.collector import Collector

XML = """<testsuites><testsuite><testsuite>
    <testcase classname="Sums" name="good" file="test/sums.rb"/>
    <testcase classname="Sums" name="good" file="/a.rb"><failure message="no">at line 3</failure></testcase>
    <testcase name="later"><skipped/></testcase>
    <testcase name="crash"><error>boom</error></testcase>
</testsuite></testsuite></testsuites>"""
NOTHING = Report(note="The exit code decides, because the check reported no result for each test.")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "folder"


@pytest.fixture
def collector(tmp_path, folder):
    old = tmp_path / "top/target/surefire-reports/TEST-old.xml"
    old.parent.mkdir(parents=True)
    old.write_text(XML)
    return Collector(folder, top=tmp_path / "top", cwd=tmp_path / "top/web", environment={})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_junit_xml_is_read(collector, folder, encoding):
    (folder / "reports/unit").mkdir()
    (folder / "reports/unit/a.xml").write_text(XML, encoding=encoding)
    (folder / "reports/coverage.xml").write_text("<coverage/>")

    tests = {
        "Sums::good": Result(Outcome.PASSED, "web/test/sums.rb"),
        "Sums::good (2)": Result(Outcome.FAILED, None, "no\nat line 3"),
        "crash": Result(Outcome.FAILED, None, "boom", is_test=False),
        "later": Result(Outcome.SKIPPED),
    }
    assert collector.read() == Report(tests, runs=0, has_own_xml=True)


def test_no_link_is_followed_no_pipe_opened_and_no_old_report_read(collector, folder, tmp_path):
    outside = tmp_path / "top/target/surefire-reports"
    (folder / "reports/link.xml").symlink_to(outside / "TEST-old.xml")
    (folder / "reports/below").symlink_to(outside)
    os.mkfifo(folder / "reports/pipe.xml")

    assert collector.read() == NOTHING


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("reports/a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><a><testcase name="&e;"/></a>'),
        ("reports/a.xml", XML[:-5]),
        ("reports/a.xml", '<?xml version="1.0" encoding="unheard-of"?><a/>'),
        ("results/pytest-1", '["a", "splendid", null, ""]\n'),
        ("results/pytest-1", "[1]\n"),
        ("results/pytest-1", "[" * 100_000 + "\n"),
    ],
    ids=range(6),
)
def test_one_record_that_cannot_be_read_leaves_it_to_the_exit_code(collector, folder, name, content):
    (folder / "reports/good.xml").write_text(XML)
    (folder / name).write_text(content)

    assert collector.read().note.endswith("could not be read.")


def test_reports_past_the_limits_are_left_unread(collector, folder):
    too_large = Report(
        note="The exit code decides, because the test reports are past 200,000 tests or 100 MiB."
    )
    report = folder / "reports/a.xml"

    report.write_text("<testcase/>" * 200_001)
    assert collector.read() == too_large
    report.write_text("")
    os.truncate(report, 100 * 2**20 + 1)
    assert collector.read() == too_large


def test_a_long_error_keeps_its_start_and_its_end(collector, folder):
    (folder / "results/pytest-1").write_text(
        f'["a", "failed", null, "first\\u0000{"x" * 50_000}last"]\n["cut'
    )

    report = collector.read()

    error = report.tests["a"].error
    assert (error[:6], error[-4:], len(error) < 9_000, report.cut_short) == (
        "first\ufffd",
        "last",
        True,
        True,
    )
