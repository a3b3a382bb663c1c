"""What a strict run can read and write, and what it is told of the environment."""

import hashlib
import os
import socket
import zlib
from pathlib import Path

import pytest

from app.runs import approvals
from app.runs.review import actions
from app.system.sandbox import availability
from tests.support.fake_agent import script
from tests.support.repositories import git
from tests.support.site import Site, fetch

SECRET = "made-up-1"


def put(path, text=SECRET):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def program(path, text):
    put(path, f"#!/bin/sh\n{text}\n").chmod(0o755)
    return path


def test_the_home_folder_is_hidden_but_for_the_allowed_paths(inside, home, tmp_path):
    key, other = put(home / ".ssh/id_test"), put(tmp_path / "other-project/notes")
    put(home / "docs/guide.md", "the guide\n")

    _, seen = inside(
        f"cat {key} ~/.ssh/id_test {other} ~/docs/guide.md; ls -A {home}", allowed_paths=["~/docs"]
    )

    assert SECRET not in seen
    assert seen.split("\n")[-3:] == ["the guide", "docs", ""]


def test_a_whole_tree_is_shown_with_one_mount(dawnrun, auto, home):
    for name in "abc":
        put(home / f"docs/{name}/guide.md", name)
    command = f"cat ~/docs/*/guide.md; grep -c {home}/docs /proc/self/mountinfo"

    assert dawnrun.run_now(auto(command, allowed_paths=["~/docs/**"])).output == "abc1\n"


def test_only_listed_variables_pass(inside, monkeypatch):
    passing = {"LC_TIME": "C", "SSL_CERT_FILE": "/etc/ca.pem", "PIP_TIMEOUT": "7", "npm_config_fund": "false"}
    held = ("DEPLOY_TARGET", "OPENAI_API_KEY", "UV_PUBLISH_TOKEN", "npm_config__authToken", "SSH_AUTH_SOCK")
    for name, value in (passing | dict.fromkeys(held, "x")).items():
        monkeypatch.setenv(name, value)

    _, seen = inside("env")

    variables = dict(line.split("=", 1) for line in seen.splitlines())
    assert passing.items() <= variables.items()
    assert variables.keys().isdisjoint(held)


@pytest.mark.parametrize("name", ["PIP_INDEX_URL", "UV_EXTRA_INDEX_URL", "npm_config_registry", "GOPROXY"])
def test_an_indexs_address_passes_without_its_password(dawnrun, auto, monkeypatch, name):
    monkeypatch.setenv(name, f"https://me:p@{SECRET}@a.test/simple https://{SECRET}@b.test/")

    assert dawnrun.run_now(auto(f"echo ${name}")).output == "https://a.test/simple https://b.test/\n"


def test_nothing_is_written_outside_the_run(inside, home, repo, tmp_path):
    for name in (".cache", ".claude", "docs"):
        (home / name).mkdir()
    places = [home / ".cache", home / ".claude", home / "docs", repo, repo / ".git/objects", tmp_path]
    writes = "; ".join(f"touch {place}/planted" for place in places)

    _, seen = inside(
        f"{writes}; mkdir ~/.cache && touch ~/.cache/own /tmp/own && echo ok", allowed_paths=["~/docs"]
    )

    assert seen.endswith("ok\n")
    assert [place for place in places if (place / "planted").exists()] == []


@pytest.mark.parametrize("step", ["gate", "setup"])
def test_the_gate_and_setup_have_the_same_walls(dawnrun, auto, home, repo, monkeypatch, step):
    monkeypatch.setenv("DEPLOY_TARGET", SECRET)
    with Site() as service:
        reach = fetch(service.url, by="direct")
        command = f"cat {put(home / 'key')}; env; touch {home}/planted {repo}/planted; {reach}"

        run = dawnrun.run_next_slot(
            auto(enabled=True, trigger={"kind": "hourly"}, **{f"{step}_command": command})
        )

    seen = dawnrun.text(run, "output")
    assert ("Connection refused" in seen, SECRET in seen, service.requests) == (True, False, [])
    assert not (home / "planted").exists() and not (repo / "planted").exists()


def test_toolchains_work_and_the_tokens_beside_them_stay_hidden(dawnrun, auto, home, monkeypatch):
    program(home / ".pyenv/shims/snake", 'cat "$HOME/.pyenv/versions/3/name"')
    put(home / ".pyenv/versions/3/name", "managed\n")
    program(home / ".cargo/bin/crate", "echo on-path")
    put(home / ".cargo/credentials.toml")
    tool = program(home / ".local/share/tools/one/bin/one", 'cat "$HOME_OF_ONE/lib/name"')
    put(tool.parent.parent / "lib/name", "linked\n")
    put(home / ".local/share/keyrings/login")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/one").symlink_to(tool)
    (home / "current").symlink_to(home / ".cargo")
    folders = [home / ".pyenv/shims", home / "current/bin", home / ".local/bin", home]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))

    run = dawnrun.run_now(
        auto(f"snake; crate; HOME_OF_ONE={tool.parent.parent} one; grep -rs {SECRET} {home}; true")
    )

    assert run.output.split() == ["managed", "on-path", "linked"]


def test_a_homebrew_program_finds_its_libraries_and_certificates(dawnrun, auto, home, monkeypatch):
    brew = home / ".linuxbrew"
    needs = ["opt/icu/lib/libicu.so", "lib/libicu.so", "etc/openssl@3/cert.pem"]
    tool = program(brew / "Cellar/tool/1/bin/tool", f"cd {brew}; cat {' '.join(needs)}")
    library = put(brew / "Cellar/icu/2/lib/libicu.so", "library\n")
    certificates = put(brew / "etc/ca-certificates/cert.pem", "certificates\n")
    links = {"bin/tool": tool, "opt/icu": library.parents[1], needs[1]: library, needs[2]: certificates}
    for name, target in links.items():
        (brew / name).parent.mkdir(exist_ok=True)
        (brew / name).symlink_to(target)
    for name in ("etc/my.cnf", "etc/openssl@3/private/key.pem", "var/postgres/data"):
        put(brew / name)
    monkeypatch.setenv("PATH", f"{brew}/bin:{os.environ['PATH']}")

    run = dawnrun.run_now(auto(f"tool; grep -rs {SECRET} {brew}; true"))

    assert run.output.split() == ["library", "library", "certificates"]


def test_mise_has_its_versions_and_trusts_the_worktree(dawnrun, auto, home):
    put(home / ".config/mise/config.toml", f'[tools]\nnode = "22"\n[env]\nA = "{SECRET}"\n')
    put(home / ".config/mise/age.txt")
    command = 'cat ~/.config/mise/*; case $PWD in "${MISE_TRUSTED_CONFIG_PATHS:?}"*) echo trusted; esac'

    assert dawnrun.run_now(auto(command)).output == '[tools]\nnode = "22"\ntrusted\n'


def test_settings_files_are_given_without_their_credentials(dawnrun, auto, home):
    put(home / ".npmrc", f"fund=false\n//npm.test/:_authToken={SECRET}\n")
    put(home / ".gitconfig", f'[user]\nname = Ada "L"\n[http]\nextraHeader = {SECRET}\n')
    command = "cat ~/.npmrc ~/.gitconfig; cd; git config user.name"

    plain, allowed = (dawnrun.run_now(auto(command, allowed_paths=paths)) for paths in ([], ["~/.npmrc"]))

    assert ("fund=false" in plain.output, plain.output.endswith("Ada L\n")) == (True, True)
    assert (SECRET in plain.output, SECRET in allowed.output) == (False, True)


def test_a_socket_in_a_readable_folder_is_closed(dawnrun, auto, home):
    (home / "shared").mkdir()
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(str(home / "shared/s"))
        service.listen()
        connect = f"python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('{home}/shared/s')\""

        run = dawnrun.run_now(auto(connect, allowed_paths=["~/shared"]))

    assert "ConnectionRefusedError" in run.output


def test_a_hidden_file_is_named_and_can_be_allowed(dawnrun, inside, home):
    needed = put(home / "sdk/licence", "accepted")

    run, _ = inside("cat ~/sdk/licence ~/never-there")

    assert [(each.subject, each.why) for each in run.refusals] == [
        (str(needed), "The strict sandbox hides it.")
    ]
    allowed = approvals.allow_refused(dawnrun.ctx, run.id).definition.allowed_paths
    assert inside("cat ~/sdk/licence", allowed_paths=allowed)[1] == "accepted"


def test_setups_cache_lasts_and_takes_nothing_from_the_agent(dawnrun, auto):
    automation = auto(
        "cat ~/.cache/tool/log; echo agent >> ~/.cache/tool/log; touch ~/.cache/tool/hook",
        setup_command="mkdir -p ~/.cache/tool; ls ~/.cache/tool >> ~/.cache/tool/log",
    )

    outputs = [dawnrun.run_now(automation).output for _ in range(2)]

    assert outputs == ["log\n", "log\nlog\n"]


def test_setup_on_the_agents_change_does_not_write_the_cache(dawnrun, auto):
    automation = auto(
        "echo '{}' > package.json",
        setup_command="mkdir -p ~/.npm; (test -e package.json && echo changed || echo own) >> ~/.npm/log",
        check_command="cat ~/.npm/log",
    )

    outputs = [dawnrun.run_now(automation).check_output.split() for _ in range(2)]

    assert outputs == [["own", "changed"], ["own", "own", "changed"]]


def test_a_follow_up_finds_what_setup_installed(dawnrun, auto):
    automation = auto(
        script({"run": "touch new"}, {"say": "Done."}), agent="fake", setup_command="echo installed > ~/tool"
    )
    run = dawnrun.run_now(automation)

    dawnrun.follow_up(run, script({"run": "cat ~/tool"}, {"say": "Done."}))

    assert dawnrun.blocks(run, "tool")[-1].data["output"] == "installed\n"


def test_commits_are_kept_and_a_forged_object_is_not(dawnrun, auto, repo):
    forged = hashlib.sha1(b"blob 4\0real").hexdigest()
    path, content = Path(".git/objects", forged[:2], forged[2:]), zlib.compress(b"blob 4\0fake")
    commit = "echo new > new.txt; git add .; git -c user.name=A -c user.email=a@b.c commit -qm 'By the run'"
    forge = f"mkdir -p {path.parent}; python3 - <<'END'\nopen('{path}', 'wb').write({content!r})\nEND"

    run = dawnrun.run_now(auto(f"set -e; {commit}; {forge}"))
    actions.keep_as_branch(dawnrun.ctx, run.id)

    assert run.status == "completed"
    assert git(repo, "log", "-1", "--format=%s", dawnrun.change(run).branch) == "By the run"
    assert not (repo / path).exists()


def test_read_only_runs_any_command_and_changes_nothing(dawnrun, repo):
    steps = script({"run": "for n in 1 2; do echo $n; done; touch made"}, {"say": "Done."})

    run = dawnrun.run_now(dawnrun.create(steps, agent="fake", workspace=str(repo), sandbox="strict"))

    assert dawnrun.blocks(run, "tool")[-1].data["output"].startswith("1\n2\n")
    assert (run.refusals, (repo / "made").exists()) == (None, False)


def test_auto_asks_nothing_and_the_policy_still_takes_away(dawnrun, auto):
    (dawnrun.ctx.settings.home / "policy.toml").write_text('[commands]\ndeny = ["rm *"]')
    steps = [{"run": "touch made"}, {"write": "notes.md", "text": "x"}, {"run": "rm made"}, {"say": "Done."}]

    run = dawnrun.run_now(auto(script(*steps), agent="fake"))

    assert [(each.subject, each.grant) for each in run.refusals] == [("rm made", None)]
    assert dawnrun.change(run).files == 2


def test_a_change_that_is_not_kept_is_named_and_its_worktree_removed(dawnrun, auto):
    run = dawnrun.run_now(
        auto("touch built; echo Audited.", keep_changes=False, check_command="test -e built")
    )

    assert (run.status, dawnrun.change(run), dawnrun.worktree(run).exists()) == ("completed", None, False)
    assert "built is discarded" in dawnrun.text(run, "notice")


def test_where_the_sandbox_cannot_start_nothing_runs(dawnrun, auto, tmp_path, monkeypatch, request):
    broken = program(tmp_path / "bwrap", "echo not permitted >&2; exit 1")
    monkeypatch.setattr(availability, "bubblewrap_program", lambda: str(broken))
    availability.sandbox_status.cache_clear()
    request.addfinalizer(availability.sandbox_status.cache_clear)

    run = dawnrun.run_now(auto(f"touch {tmp_path}/ran", setup_command=f"touch {tmp_path}/ran"))

    assert run.reason == "sandbox_unavailable"
    assert all(words in run.message for words in ("not permitted", "namespaces", "apparmor_parser"))
    assert not (tmp_path / "ran").exists()
