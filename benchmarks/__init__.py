"""The engine against LangGraph and the judge against DeepDiff, for `tox -e bench`. These are no part of the tests."""
