import shutil

import pytest

from app.web.rendering import create_jinja_environment

PAGE = "layout/dashboard.html"


def compiles(ctx, monkeypatch):
    """Whether a newly started server has to compile the page."""
    jinja, compiled = create_jinja_environment(ctx), []
    original = jinja.compile
    monkeypatch.setattr(jinja, "compile", lambda *given: compiled.append(given) or original(*given))
    jinja.get_template(PAGE)
    return bool(compiled)


@pytest.mark.parametrize("kept_bytes", [0, 20, 200])
def test_a_template_is_compiled_once_and_again_if_its_copy_is_damaged(ctx, monkeypatch, kept_bytes):
    assert [compiles(ctx, monkeypatch) for _ in range(2)] == [True, False]
    (copy,) = ctx.folder.cache.iterdir()
    copy.write_bytes(copy.read_bytes()[:kept_bytes])
    assert [compiles(ctx, monkeypatch) for _ in range(2)] == [True, False]


def test_pages_load_when_no_copy_can_be_written(api):
    shutil.rmtree(api.ctx.folder.cache)
    api.ctx.folder.cache.write_text("in the way")
    assert "New Automation" in api.get(api.url).raise_for_status().text
