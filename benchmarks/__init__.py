"""The engine against LangGraph, for `tox -e bench`. These are no part of the tests."""
