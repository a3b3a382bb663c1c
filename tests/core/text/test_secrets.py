import json
import random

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
