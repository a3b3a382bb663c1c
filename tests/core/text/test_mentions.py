import pytest

from app.core.text.mentions import ZERO_WIDTH_SPACE, for_chat, for_github


def shown(text):
    return text.replace(ZERO_WIDTH_SPACE, "·")


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        (
            "@ada, (@acme/core) _@bo_ é/@cy \\@di &#64;ed",
            "@·ada, (@·acme/core) _@·bo_ é/@·cy \\@·di &#64;·ed",
        ),
        ("Fixes #1, **closed**: a/b#2, RESOLVE GH-3", "F·ixes #1, **c·losed**: a/b#2, R·ESOLVE GH-3"),
        ("`fix https://github.com/a/b/issues/4`", "`f·ix https://github.com/a/b/issues/4`"),
        ("é `@cache` @ada\n```\n@dataclass\n```\n@bo `", "é `@cache` @·ada\n```\n@dataclass\n```\n@·bo `"),
        ("\\`@ada`\n\n`a\n\n@bo`\n\n<p>\n`@cy`", "\\`@·ada`\n\n`a\n\n@·bo`\n\n<p>\n`@·cy`"),
        ("a|b\n-|-\n`x|@ada`", "a|b\n-|-\n`x|@·ada`"),
        ("https://a.test/` @ada `", "https://a.test/` @·ada `"),
        ("https://a.test/@types/node", "https://a.test/%40types/node"),
        ("ada@example.test fixed it; see #5, prefix #6, a @ b",) * 2,
    ],
)
def test_text_for_github_mentions_nobody_and_closes_nothing(text, sent):
    assert (shown(for_github(text)), shown(for_github(for_github(text)))) == (sent, sent)


def test_text_for_a_chat_pings_nobody():
    text = "@channel x@everyone <!here> <@U1> <!subteam^S1> @**all** @room:a.test ada@example.test"

    assert shown(for_chat(text)) == (
        "@·channel x@·everyone <·!here> <·@·U1> <·!subteam^S1> @·**all** @·room:a.test ada@example.test"
    )
