import pytest

from harness.frameworks.database_addresses import address_in


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("postgresql://ann:p@ss@db.test:5432/chat?sslmode=require", "at db.test/chat"),
        ("host=db.test dbname = chat password='a dbname=b'", "at db.test/chat"),
        ("postgres://ann:<secret DB.password>@127.0.0.1:6000/chat", "at localhost:6000/chat"),
        ("postgres:///chat?options=-csearch_path%3Dv2&password=x", "at /chat, schema v2"),
        ("redis://:pw@cache.test:6379/0", "at cache.test/"),
        ("postgres://ann:12/34@db.test/chat", None),
        ("postgres://db.test?password=a@b", None),
        ("dummy", None),
    ],
)
def test_an_address_has_one_spelling_and_no_password(text, address):
    assert address_in(text) == address
