from harness.compare.findings import explain


def test_every_change_is_listed_and_a_prompt_is_compared_by_line():
    recorded = {"prompt": "Be brief.\nRate 茅台.\nThanks.", "__tools": ["a"], "seed": 1}
    asked = {"prompt": "Be brief.\nRate NVDA.\nThanks.", "__tools": ["a", "b"], "seed": 2}

    assert sorted(explain(recorded, asked)) == [
        "  +Rate NVDA.",
        "  -Rate 茅台.",
        '+ __tools[1]: "b"',
        "~ prompt:",
        "~ seed: 1 -> 2",
    ]


def test_it_adds_nothing_to_a_lone_difference_and_stays_short():
    assert explain({"a": 1}, {"a": 2}) == []
    assert len(explain(list(range(100)), list(range(100, 200)))) == 17
