import pytest

from harness.replay.secrets import Secrets, is_secret_option, is_secret_variable

KEY = "0123456789abcdefghijKLMN"


@pytest.mark.parametrize(
    "value",
    [
        f"Incorrect key sk-proj-{KEY}.",
        f"hf_{KEY}",
        f"https://vendor.example/q?symbol=A&apiKey={KEY}&n=1",
        f"redis://:{KEY}@cache/0",
        {"headers": {"Authorization": f"Bearer {KEY}"}, "later": f"{KEY} was refused"},
        {"earlier": [f"{KEY} was refused"], "x-api-key": KEY},
    ],
)
def test_a_key_that_gives_itself_away_is_removed(value):
    scrubbed = Secrets({}).scrub(value)

    assert KEY not in str(scrubbed) and "<secret #" in str(scrubbed)
    assert Secrets({}).scrub(scrubbed) == scrubbed


@pytest.mark.parametrize(
    "value",
    [
        "risk-adjusted-return-of-the-2024-portfolio",
        "http://host:8080/a@b?page=12345678",
        {"token": "ethereum"},
    ],
)
def test_ordinary_data_is_left_alone(value):
    assert Secrets({"MAX_TOKENS": "4096", "HOME": "ethereum"}).scrub(value) == value


def test_a_key_from_the_environment_is_known_by_its_name_whatever_its_value():
    for key in (KEY, KEY[::-1]):
        assert Secrets({"FRED_API_KEY": key}).scrub({key: [key]}) == {
            "<secret:FRED_API_KEY>": ["<secret:FRED_API_KEY>"]
        }


def test_two_keys_stay_different():
    first, second = Secrets({}).scrub([f"sk-{KEY}1", f"sk-{KEY}2"])

    assert first != second


def test_names_alone_do_not_make_a_secret(tmp_path):
    assert is_secret_variable("HF_TOKEN", KEY) and is_secret_option("token", KEY)
    assert not is_secret_variable("TOKEN_LIMIT", "4096")
    assert not is_secret_variable("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path))
    assert not is_secret_option("s3_key", "reports/2024/annual-report.pdf")
