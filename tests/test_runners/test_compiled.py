"""The real Go, Cargo, Maven and Gradle. Maven downloads its plugins and JUnit, which Gradle then uses too."""

import os
import re
from pathlib import Path

import pytest

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

GO = """
    package calc
    import "testing"
    func TestGood(t *testing.T) { t.Log("quiet") }
    func TestLater(t *testing.T) { t.Skip() }
    func TestSums(t *testing.T) {
        t.Run("one", func(t *testing.T) { t.Parallel() })
        t.Run("two", func(t *testing.T) { t.Parallel(); t.Error("got 3") })
    }
"""
RUST = """
    /// ```
    /// assert_eq!(calc::one(), 1);
    /// ```
    pub fn one() -> u8 { 1 }
    #[test] fn good() {}
    #[test] fn bad() { assert_eq!(one(), 2, "got one") }
    #[test] #[ignore] fn later() {}
"""
JAVA = """
    package calc;
    import org.junit.jupiter.api.*;
    public class SumsTest {
        @Test public void good() {}
        @Test public void bad() { Assertions.assertEquals(1, 2); }
        @Test @Disabled public void later() {}
    }
"""
POM = """<project>
    <modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>calc</artifactId><version>1</version>
    <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
    </properties>
    <dependencies><dependency>
        <groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId><version>5.11.4</version>
    </dependency></dependencies>
    <build><plugins>
        <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
        <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>
        <plugin><artifactId>maven-surefire-plugin</artifactId><version>3.5.2</version></plugin>
    </plugins></build>
</project>"""
GRADLE = """
    plugins { id "java" }
    repositories { mavenLocal() }
    dependencies {
        testImplementation "org.junit.jupiter:junit-jupiter:5.11.4"
        testRuntimeOnly "org.junit.platform:junit-platform-launcher:1.11.4"
    }
    test { useJUnitPlatform() }
"""
JAVA_OUTCOMES = {
    "calc.SumsTest::bad": "failed",
    "calc.SumsTest::good": "passed",
    "calc.SumsTest::later": "skipped",
}


@pytest.fixture(autouse=True)
def toolchains(project):
    project.environment["PATH"] += ":/usr/bin:/bin"
    project.environment["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    project.environment |= {"GOTOOLCHAIN": "local", "GOPROXY": "off", "CGO_ENABLED": "0"}


def test_go(project):
    project.needs("go")
    project.write({"go.mod": "module a.test/calc\ngo 1.21", "calc_test.go": GO})
    project.write(
        {"ok/a_test.go": 'package ok\nimport "testing"\nfunc TestOne(t *testing.T) { println("noise") }'}
    )
    project.write({"broken/a_test.go": "package broken\nvar a = absent"})

    checked = project.check("go test ./...")
    again = project.check("go test .", only=["a.test/calc.TestSums/two"])

    assert (checked.exit_code, checked.report.cut_short) == (1, False)
    assert checked.outcomes == {
        "a.test/calc.TestGood": "passed",
        "a.test/calc.TestLater": "skipped",
        "a.test/calc.TestSums": "failed",
        "a.test/calc.TestSums/one": "passed",
        "a.test/calc.TestSums/two": "failed",
        "a.test/calc/broken": "failed",
        "a.test/calc/ok.TestOne": "passed",
    }
    assert "got 3" in checked.report.tests["a.test/calc.TestSums/two"].error
    assert "undefined: absent" in checked.report.tests["a.test/calc/broken"].error
    assert "got 3" in checked.output
    assert not re.search("=== RUN|PASS|noise", checked.output)
    assert [name.partition("Sums")[2] for name in sorted(again.outcomes)] == ["", "/one", "/two"]


def test_cargo(project):
    project.needs("cargo", "rustc", "rustdoc")
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"'
    project.write({"Cargo.toml": manifest, "src/lib.rs": RUST, "tests/api.rs": "#[test] fn one() {}"})

    checked = project.check("cargo test --no-fail-fast --verbose")
    again = project.check("cargo test", only=["api::one"])
    quiet = project.check("cargo test --quiet")
    project.write({"tests/api.rs": "fn broken("})
    broken = project.check("cargo test")

    assert checked.exit_code == 101
    assert checked.outcomes == {
        "api::one": "passed",
        "calc::bad": "failed",
        "calc::good": "passed",
        "calc::later": "skipped",
        "calc::src/lib.rs - one": "passed",
    }
    assert "got one" in checked.report.tests["calc::bad"].error
    assert [name for name in again.outcomes if " " not in name] == ["api::one"]
    assert "Cargo" in quiet.report.note
    assert (broken.outcomes, broken.report.cut_short) == ({"calc": "failed"}, True)


def test_maven_and_gradle(project):
    project.needs("mvn", "gradle")
    other = "package calc; public class OtherTest { @org.junit.jupiter.api.Test public void one() {} }"
    project.write(
        {"pom.xml": POM, "src/test/java/calc/SumsTest.java": JAVA, "src/test/java/calc/OtherTest.java": other}
    )
    project.write({"build.gradle": GRADLE})
    everything = JAVA_OUTCOMES | {"calc.OtherTest::one": "passed"}

    assert project.check("mvn -B -q test").outcomes == everything
    assert project.check("mvn -B -q test", only=["calc.SumsTest::bad"]).outcomes == JAVA_OUTCOMES
    with_gradle = project.check("gradle --no-daemon --offline test").outcomes
    assert with_gradle == {f"{name}()": outcome for name, outcome in everything.items()}
    # With nothing changed, Gradle would not run passing tests again.
    passing = "gradle --no-daemon --offline test --tests '*Other*'"
    project.run(passing)
    assert project.check(passing).outcomes == {"calc.OtherTest::one()": "passed"}
