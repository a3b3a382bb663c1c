import pytest

from app.web.markdown import markdown
from tests.support.fake_agent import script

LINK = ' target="_blank" rel="noopener noreferrer"'


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("## A `b<` *c*", "<h2>A <code>b&lt;</code> <em>c</em></h2>"),
        ("Vec<T>\n~~x~~", "<p>Vec&lt;T&gt;<br>\n<s>x</s></p>"),
        ("<script>x</script>", "<p>&lt;script&gt;x&lt;/script&gt;<br></p>"),
        ("3. [x] a", '<ol start="3"><li>☑ a</li></ol>'),
        ('[a](https://b/?"c)', f'<p><a href="https://b/?&#34;c"{LINK}>a</a></p>'),
        ("![a](https://b)", f'<p><a href="https://b"{LINK}>Image: a</a></p>'),
        ("[a](javascript:x) [b](data:text/html,x) [c](<java&#9;script:x>)", "<p>a b c</p>"),
        (
            "|a|\n|-:|\n|b|",
            '<table><tr><th class="align-right">a</th></tr><tr><td class="align-right">b</td></tr></table>',
        ),
        ("```py\npass\n```", '<pre><code><span class="k">pass</span>\n</code></pre>'),
        ("```nonesuch\n<\n```", "<pre><code>&lt;\n</code></pre>"),
    ],
)
def test_markdown_becomes_only_harmless_html(text, html):
    assert markdown(text) == html


@pytest.mark.parametrize(
    "text",
    [
        "[a]: /" + "x" * 30_000 + "\n\n" + "[a] " * 7_500,
        "[" * 64_000,
        ">" * 64_000,
        "|a" * 8_000 + "|\n" + "|-" * 8_000 + "|\n" + "a\n" * 16_000,
        "```py\n(((((((((((\n```\n" * 2_500,
    ],
    ids=["references", "brackets", "quotes", "table", "code"],
)
def test_no_answer_makes_a_page_many_times_its_size(text):
    assert len(markdown(text)) < 10 * len(text)


def test_colours_and_progress_lines_show_as_in_a_terminal_and_the_session_keeps_the_codes(api):
    prints = r"for n in 1 5 9; do printf '\rstep-%s' $n; done; printf '\n\033[31m2 <broken>\033[0m\n'; exit 1"
    run = api.run_now(api.create(prints, name="Suite"))

    session, inbox = (api.get(api.url + path).text for path in (f"/runs/{run['id']}", "/inbox"))

    assert 'step-9\n<span class="term-red">2 &lt;broken&gt;</span>' in session
    assert "\x1b" not in session + inbox
    assert run["output"] == "step-9\n2 <broken>\n"
    assert run["message"].endswith("Its last line was: 2 <broken>")
    assert "\x1b[31m" in api.session(run)


def test_a_quiet_run_shows_its_answer_too(api):
    steps = script({"mcp": "dawnrun-run", "tool": "nothing_to_report"}, {"say": "Checked 14 packages."})
    api.run_now(api.create(steps, agent="fake", name="Audit"))

    assert "Nothing to report · Checked 14 packages." in api.get(api.url).text
