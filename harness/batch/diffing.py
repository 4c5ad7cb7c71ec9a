"""`agno-port diff`: pairing the scenarios of two folders by name. No app is imported or run."""

from __future__ import annotations

from pathlib import Path

from harness.batch.outputs import ensure_writable
from harness.check.scenario import load_recorded
from harness.compare.revisions import Revision, changes_between
from harness.errors import BadInput
from harness.formats import project, storage
from harness.formats import scenario as scenarios
from harness.formats.scenario import Scenario
from harness.formats.usage import tokens_of
from harness.report import changes
from harness.report.changes import ScenarioDiff
from harness.values.frozen import Frozen


def diff(old: Path, new: Path, markdown: Path | None, *, is_whole: bool) -> int:
    if markdown:
        ensure_writable(markdown)
        if markdown.exists() and markdown.stat().st_size:  # our own has been removed by now
            raise BadInput(f"{markdown}: not written by agno-port, so it is kept; choose another --markdown")
    olds, news = _by_name(old), _by_name(new)
    if not olds and not news:
        scenarios.find([old])  # which says so
    if olds.keys() ^ news.keys() and "." in olds | news and olds and news:
        raise BadInput(f"{old}, {new}: give two scenarios or two folders of them, not one of each")
    diffs = [
        _compared(name if name != "." else str(new if news else old), olds.get(name), news.get(name))
        for name in sorted(olds | news)
    ]
    if markdown:
        storage.write_files({markdown: changes.as_markdown(diffs)})
    changes.show_in_terminal(diffs, is_whole=is_whole)
    return changes.exit_code(diffs)


def _by_name(path: Path) -> dict[str, Path]:
    """A folder may have none, as before the first was recorded."""
    if path.is_dir():
        return {folder.relative_to(path).as_posix(): folder for folder in scenarios.under(path)}
    return {".": scenarios.find([path])[0]}


def _compared(name: str, old: Path | None, new: Path | None) -> ScenarioDiff:
    try:
        sides = _revisions([scenarios.load_own(folder) for folder in (old, new) if folder])
    except BadInput as error:
        return ScenarioDiff(name, "unreadable", remarks=[str(error)])
    tokens = [tokens_of(side.recording.calls) for side in sides]
    if old is None:
        return ScenarioDiff(name, "added", tokens=(None, tokens[0]))
    if new is None:
        return ScenarioDiff(name, "removed", tokens=(tokens[0], None))
    found, remarks = changes_between(*sides)
    before, after = (len(side.recording.calls) for side in sides)
    return ScenarioDiff(
        name, "changed" if found else "same", found, remarks, (tokens[0], tokens[1]), (before, after)
    )


def _revisions(sides: list[Scenario]) -> list[Revision]:
    """A copy of the scenarios alone has no `pyproject.toml`, and is taken to have the other side's."""
    projects = [one.find_project() for one in sides]
    is_copy = [
        not any((folder / project.FILE).is_file() for folder in (one.root, *one.folder.resolve().parents))
        for one in sides
    ]
    has_one_root = len({one.root for one in sides}) == 1
    revisions = []
    for position, one in enumerate(sides):
        owner = -1 - position if is_copy[position] and not projects[position] else position
        settings = one.settings
        if found := projects[owner]:
            settings = settings.model_copy(update=found.added_to(settings, sides[owner].root))
        plain: Frozen = settings.model_dump(by_alias=True, exclude={"version", *["root"] * has_one_root})
        plain |= settings.given() | {"rules": list(map(str, settings.rules))}
        plain["secrets"] = [pattern.pattern for pattern in settings.secrets]
        revisions.append(Revision(plain, settings.rules, *load_recorded(one)))
    return revisions
