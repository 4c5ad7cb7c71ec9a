"""That `tox -e oldest` has what it is meant to test."""

from importlib import metadata

from packaging.requirements import Requirement
from packaging.version import Version


def test_each_dependency_is_at_the_lowest_version_that_we_accept():
    needed = [Requirement(line) for line in metadata.requires("agno-port")]
    floors = {
        one.name: next(Version(bound.version) for bound in one.specifier if bound.operator == ">=")
        for one in needed
        if not one.marker or one.marker.evaluate({"extra": ""})
    }

    assert {name: Version(metadata.version(name)) for name in floors} == floors
