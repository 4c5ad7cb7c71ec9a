"""One side of an app, timed with no replay and no isolation. It takes turns as the sides of a report do."""

import runpy
import statistics
import sys
from pathlib import Path
from time import perf_counter

from harness.measure.interleaver import Interleaver

SECONDS, MOST_ROUNDS = 1.0, 200


def main(folder: Path) -> None:
    name, side = folder.parts
    interleaver = Interleaver()
    graph = runpy.run_path("apps.py")[name]()
    if side == "ported":
        from agno_port import port

        graph = port(graph)
    samples: list[float] = []
    with interleaver.taking_turns():
        while len(samples) < MOST_ROUNDS and sum(samples) < SECONDS and interleaver.goes_on(lambda: False):
            config = {"configurable": {"thread_id": f"{side} {len(samples)}"}} if graph.checkpointer else {}
            started = perf_counter()
            graph.invoke({"total": 0}, config)
            samples.append(perf_counter() - started)
    (folder / "median").write_text(str(statistics.median(samples[2:])))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
