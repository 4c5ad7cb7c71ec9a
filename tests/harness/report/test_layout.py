"""Any graph is drawn without a node on another, or an edge through one."""

import itertools
import random

import pytest

from harness.report.layout import lay_out
from harness.report.picture import MOST_NODES, pictures
from tests.harness.report.verdicts import pair, result_of, whole_report_of


def is_inside(box, x, y, margin=0.0):
    return abs(x - box.x) < box.width / 2 + margin and abs(y - box.y) < box.height / 2 + margin


@pytest.mark.parametrize("seed", range(10))
def test_a_random_graph_with_cycles_is_laid_out_cleanly(seed):
    chance = random.Random(seed)
    sizes = {str(number): (chance.randint(40, 200), chance.choice([28, 28, 150])) for number in range(12)}
    edges = chance.sample(list(itertools.product(sizes, repeat=2)), 2 * seed + 4)
    layout = lay_out(sizes, edges)

    for one, other in itertools.combinations(layout.boxes.values(), 2):
        is_beside = abs(one.x - other.x) > (one.width + other.width) / 2
        assert is_beside or abs(one.y - other.y) > (one.height + other.height) / 2
    assert layout.routes.keys() == set(edges)
    for (source, target), route in layout.routes.items():
        assert is_inside(layout.boxes[source], *route[0], margin=0.01)
        assert is_inside(layout.boxes[target], *route[-1], margin=0.01)
        for (x, y), (next_x, next_y) in itertools.pairwise(route):
            assert -0.01 < x < layout.width + 0.01 and -0.01 < y < layout.height + 0.01
            middle = (x + next_x) / 2, (y + next_y) / 2
            assert not any(is_inside(box, *middle, margin=-0.01) for box in layout.boxes.values())


def test_branches_that_need_not_cross_do_not():
    edges = [("top", "a"), ("top", "b"), ("a", "d"), ("b", "c")]
    boxes = lay_out(dict.fromkeys(["top", *"abcd"], (50, 20)), edges).boxes
    assert (boxes["a"].x < boxes["b"].x) == (boxes["d"].x < boxes["c"].x)


def drawing_of(baseline, candidate):
    (picture,) = pictures(whole_report_of(result_of(baseline, candidate)).scenarios)
    return picture.drawing()


def test_a_subgraph_that_never_ran_is_drawn_inside_its_node_but_a_name_like_one_is_not():
    runs = pair(["price > 0"])
    runs[0].edges += [["z > __start__", "inner"], ["z > inner", "__end__"]]
    figures = {figure.name: figure for figure in drawing_of(*runs).figures}
    assert figures.keys() == {"__start__", "price > 0", "z", "__end__"}
    assert [(one.label, one.is_terminal) for one in figures["z"].inner.figures] == [
        ("START", True),
        ("inner", False),
        ("END", True),
    ]


def test_a_graph_too_large_to_read_is_not_drawn():
    assert drawing_of(*pair(*([f"n{number}"] for number in range(MOST_NODES)))) is None
