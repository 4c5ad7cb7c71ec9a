"""Each row against its floor."""

from collections.abc import Iterator

import pytest

from benchmarks.results import Results
from benchmarks.serving import figures, measuring
from benchmarks.serving.rows import Row


@pytest.fixture(scope="module", autouse=True)
def _servers() -> Iterator[None]:
    yield
    measuring.close()


@pytest.mark.parametrize(("kind", "row"), measuring.EVERY, ids=lambda part: getattr(part, "name", part))
def test_row(results: Results, kind: str, row: Row) -> None:
    costs = results.serving[kind, row] = measuring.measure(kind, row)
    for _ in range(2):  # one slow flush of the disk can outweigh a short row, so more rounds are added to it
        if figures.shortfalls(kind, row, costs):
            for side, more in measuring.measure(kind, row).items():
                costs[side] += more
    assert figures.shortfalls(kind, row, costs) == []
