import html
import json
import random
from base64 import b64encode, encodebytes, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest

from app.core.text.formatting import head_and_tail
from app.core.text.secrets import MASK, Mask, secret_values


def test_secrets_are_found_by_the_names_of_their_variables():
    environment = {
        "OPENAI_API_KEY": "sk-0123456789",
        "gh_token": "ghp_0123456789",
        "PGPASSWORD": "correct horse",
        "Authorization": "Bearer abcdefghij",
        "DATABASE_URL": "postgresql://user:battery-staple@db/app",
        "SHORT_TOKEN": "1",
        "SSH_AUTH_SOCK": "/run/agent.sock",
        "TOKEN_FILE": "/run/secrets/token",
        "GIT_AUTHOR_NAME": "A Long Name",
        "KEYBOARD": "norwegian",
        "PWD": "/src/project",
    }

    found = secret_values(environment)

    assert found == {"sk-0123456789", "ghp_0123456789", "correct horse", "abcdefghij", "battery-staple"}


def test_a_secret_is_masked_in_json_and_in_addresses_too():
    secret = 'pa"ss/word'

    masked = Mask([secret]).apply(f"{secret} {json.dumps(secret)} ?p=pa%22ss%2Fword")

    assert masked == f'{MASK} "{MASK}" ?p={MASK}'


def test_overlapping_secrets_are_masked_completely():
    assert Mask(["abcdefgh", "efghijkl"]).apply("<abcdefghijkl>") == f"<{MASK}>"


def test_only_what_could_begin_a_secret_is_held_back():
    assert Mask(["sk-12345678"]).split_unsafe_tail("the key is sk-12") == ("the key is ", "sk-12")
    assert Mask(["sk-12345678"]).split_unsafe_tail("all done") == ("all done", "")
    assert Mask([""]).split_unsafe_tail("all done") == ("all done", "")


def test_a_stream_is_masked_the_same_wherever_it_is_split():
    chance = random.Random(2)
    mask = Mask(["abab", "bac", "ccabc"])
    for _ in range(2000):
        pieces = ["".join(chance.choices("abc", k=chance.randint(0, 4))) for _ in range(8)]
        stored = held = ""
        for piece in pieces:
            safe, held = mask.split_unsafe_tail(held + piece)
            stored += mask.apply(safe)

        assert stored + mask.apply(held) == mask.apply("".join(pieces))


WORD = "plum-4471-otter-zq"
HOST = "reports.eu-west-1.example.test"
PEM_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
PEM = f"-----BEGIN PRIVATE KEY-----\n{PEM_LINE}\n{PEM_LINE[::-1]}\n-----END PRIVATE KEY-----"
AS_JSON = json.dumps({"endpoint": f"https://{HOST}/v2", "username": "deploy-bot-2024", "password": WORD})
HARMLESS = (
    f'https://{HOST}/v2 "endpoint" "username" "password" deploy-bot-2024 postgres REPORT_PASS [default] '
    "-----BEGIN PRIVATE KEY----- service_account production"
)


@pytest.mark.parametrize(
    ("secret", "part"),
    [
        (AS_JSON, WORD),
        (
            json.dumps({"auth": {"host": HOST, "user": "deploy-bot-2024", "apiKey": "onlyletters"}}),
            "onlyletters",
        ),
        (json.dumps({"stage": "production", "logins": [{"value": WORD}]}, indent=2), WORD),
        (
            json.dumps({"type": "service_account", "token_uri": f"https://{HOST}/v2", "private_key": PEM}),
            PEM_LINE,
        ),
        (json.dumps({"auths": {HOST: {"auth": b64encode(f"shop:{WORD}".encode()).decode()}}}), WORD),
        (f"AUTH_HOST={HOST}\nSTAGE=production\nREPORT_PASS={WORD}", WORD),
        (f'# Reports\r\nexport REPORT_PASS="two words here" # rotated\r\nHOST={HOST}', "two words here"),
        (f"[default]\nuser = deploy-bot-2024\naws_secret_access_key = {WORD}", WORD),
        (f"db:\n  host: {HOST}\n  password: '{WORD}'\nstages:\n  - production", WORD),
        (f"//{HOST}/:_authToken={WORD}", WORD),
        (f"Server={HOST};User Id=deploy-bot-2024;Pwd={WORD};Encrypt=true", WORD),
        (f"machine {HOST}\nlogin deploy-bot-2024\npassword {WORD}", WORD),
        (f"<server>\n<id>production</id>\n<password>{WORD}</password>\n</server>", WORD),
        (f"deploy-bot-2024:{WORD}", WORD),
        (f"Bearer {WORD}", WORD),
        (f"postgres://deploy-bot-2024:{WORD}@{HOST}/production", WORD),
        (f"redis://:p%40ss%2Fword1@{HOST}", "p@ss/word1"),
        (f"postgres://shop:hunter2@{HOST}", "shop:hunter2"),
        (f"postgres://postgres:postgres@{HOST}?sslmode=production&password={WORD}", WORD),
        (f"https://{HOST}/services/T01/B02/x7Kq2mVb9Lw4Rt8Yp3Nc6Hd1", "x7Kq2mVb9Lw4Rt8Yp3Nc6Hd1"),
        (f"URL=https://shop:{WORD}@{HOST}\nHOST={HOST}", WORD),
        (b64encode(AS_JSON.encode()).decode(), WORD),
        (PEM, PEM_LINE),
    ],
)
def test_the_password_inside_a_secret_is_masked_and_its_harmless_parts_are_not(secret, part):
    mask = Mask([secret])

    assert (mask.apply(f"({part})"), mask.apply(secret), mask.finds(part)) == (f"({MASK})", MASK, True)
    assert (mask.apply(HARMLESS), mask.finds(HARMLESS)) == (HARMLESS, False)


ODD = 'Pw<7 h"Q/\\é🔑&zr?92>kdx'
ESCAPED = [
    json.dumps(ODD)[1:-1],
    json.dumps(ODD, ensure_ascii=False)[1:-1].replace("<", r"\u003C").replace("/", r"\/"),
    json.dumps(json.dumps(ODD)[1:-1])[1:-1],
    quote(ODD),
    quote(quote(ODD, safe=""), safe=""),
    quote_plus(ODD).replace("%3C", "%3c"),
    "".join(f"%{byte:02x}" for byte in ODD.encode()),
    html.escape(ODD),
    b64encode(ODD.encode()).decode(),
    urlsafe_b64encode(ODD.encode()).decode(),
]


def streamed(mask, text, size):
    stored = held = ""
    for start in range(0, len(text), size):
        safe, held = mask.split_unsafe_tail(held + text[start : start + size])
        stored += mask.apply(safe)
    return stored + mask.apply(held)


@pytest.mark.parametrize("escaped", ESCAPED)
def test_an_escaped_secret_is_masked_however_it_is_streamed(escaped):
    mask = Mask([ODD])

    found = {streamed(mask, f"100% a\\nb ({escaped})\n", size) for size in (1, 2, 3, 7, 1000)}

    assert found == {f"100% a\\nb ({MASK})\n"}


@pytest.mark.parametrize("before", range(45, 60))
@pytest.mark.parametrize("size", [1, 77, 1000])
def test_a_secret_inside_wrapped_base64_is_masked_at_any_alignment(before, size):
    encoded = encodebytes(f"{'.' * before}{WORD}{'.' * 9}".encode()).decode()

    start, end = streamed(Mask([WORD]), encoded, size).replace("\n", "").split(MASK)

    # Two of its bytes may show, where the line breaks just after them.
    assert len(start) * 3 // 4 <= before + (2 if before in (55, 56) else 0)
    assert len(end.rstrip("=")) * 3 // 4 <= 9 + 1


def test_a_finished_line_is_not_held_back_for_its_last_letter():
    assert Mask(["sk-12345678"]).split_unsafe_tail("3 tests\n") == ("3 tests\n", "")


def test_an_excerpt_keeps_no_half_of_a_secret():
    excerpt = head_and_tail(f"starts {WORD} {'x ' * 50}{WORD} ends", 40)

    assert excerpt == "starts \n[… 137 characters cut …]\n ends"
