from pathlib import Path

_SAMPLE_IS_ONE_IN = 5


def pytest_collection_modifyitems(config, items):
    ours = [item for item in items if item.path.parent == Path(__file__).parent]
    if not ours:
        return
    if config.getoption("sample_corpus"):
        sample = list(ours[0].module.APPS)[::_SAMPLE_IS_ONE_IN]
        left_out = {item for item in ours if item.get_closest_marker("sampled") and _app(item) not in sample}
        config.hook.pytest_deselected(items=list(left_out))
    else:
        left_out = set()
    # With the tests of each app side by side, one xdist worker runs them and records the app once.
    by_app, places = iter(sorted(ours, key=_app)), set(ours)
    ordered = [next(by_app) if item in places else item for item in items]
    items[:] = [item for item in ordered if item not in left_out]


def _app(item):
    return item.callspec.params["name"]
