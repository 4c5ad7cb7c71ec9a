"""That `tox -e oldest` has what it is meant to test. Other packages hold up a few of the smaller floors."""

from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.version import Version


@pytest.mark.parametrize("name", ["langgraph", "langchain-core", "pydantic", "typer", "deepdiff", "pytest"])
def test_it_is_of_the_lowest_line_that_we_accept(name):
    (needed,) = (one for one in map(Requirement, metadata.requires("agno-port")) if one.name == name)
    (floor,) = needed.specifier

    assert Version(metadata.version(name)).release[:2] == Version(floor.version).release[:2]
