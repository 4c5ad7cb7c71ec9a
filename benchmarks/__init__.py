"""The speed of the engine and of the judge, for `tox -e bench`. These are no part of the tests."""
