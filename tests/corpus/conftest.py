from pathlib import Path


def pytest_collection_modifyitems(items):
    """Put the tests of each app side by side. One xdist worker then runs them, and records the app once."""
    places = [place for place, item in enumerate(items) if item.path.parent == Path(__file__).parent]
    by_app = sorted((items[place] for place in places), key=lambda item: item.callspec.params["name"])
    for place, item in zip(places, by_app, strict=True):
        items[place] = item
