"""Reading a project: the edits to its files, and what they leave."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.version import Version

from harness.migrate import advice, behaves_as, files, notebooks, pins, references
from harness.migrate.advice import Note
from harness.migrate.files import Edit
from harness.migrate.listing import Left
from harness.migrate.names import BUILDERS, ENGINE
from harness.migrate.pins import Pin
from harness.migrate.rewriter import CannotRewrite, Rewritten, rewrite
from harness.report.terminal import as_typed
from harness.versions import installed_versions

# Parsing is slow, and most files of a project have nothing to do with graphs.
_WORTH_PARSING = re.compile(
    "|".join(
        [*advice.PACKAGES, *BUILDERS, ENGINE, r"langchain\b", "(?i:saver|checkpoint)", "get_tuple"]
    ).encode()
)
_TOO_OLD = {pins.PYTHON: advice.OLD_PYTHON, pins.LANGGRAPH: advice.OLD_LANGGRAPH}


class Survey:
    """Making one reads the files, and changes none."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.edits: dict[Path, Edit] = {}
        self.errors: list[str] = []
        self._version = behaves_as.version_to_keep()
        self._results: dict[Path, Rewritten] = {}
        self._pins: dict[Path, list[Pin]] = {}
        self._requires_the_engine = False
        for path in files.find(
            paths, lambda error: self.errors.append(f"{error.filename}: {error.strerror}")
        ):
            try:
                content = path.read_bytes()
                self._results[path] = result = self._read(path, content)
                if result.source != content:
                    self.edits[path] = Edit(content, result.source)
            except OSError as error:
                self.errors.append(f"{as_typed(path)}: {error.strerror}")
            except CannotRewrite as error:
                self.errors.append(f"{as_typed(path)}:{error.line}: left as it is, since {error}")
        self._moves_a_builder = any(result.moves_a_builder for result in self._results.values())
        for home in dict.fromkeys(map(files.project_of, paths)):  # which `migrate src` does not name
            with contextlib.suppress(OSError):
                for path in sorted(filter(references.is_of_interest, filter(Path.is_file, home.iterdir()))):
                    self._pins[path] = pins.pins_in(path, path.read_bytes())

    def follow_the_edits(self) -> None:
        """Once they are written, so that the lines listed are those of the new files."""
        for path, edit in self.edits.items():
            if (result := self._results[path]).notes or result.need_our_loop or result.langgraph_loops:
                self._results[path] = self._read(path, edit.new)

    def left(self) -> Iterator[Left]:
        """What a server needs is to stay, and so is no edit."""
        is_served = self._has_a_server()
        for one in self._all_left():
            is_needed = is_served and one.advice == advice.REQUIREMENT and advice.is_for_a_server(one.subject)
            if not is_needed and one.advice != advice.SERVER:
                yield one
        if is_served:
            yield from self._lacking_the_engine()

    def _has_a_server(self) -> bool:
        notes = (note for result in self._results.values() for note in result.notes)
        is_imported = any(note.advice == advice.SERVER for note in notes)
        return is_imported or any(path.name == references.SERVER_FILE for path in self._pins)

    def _lacking_the_engine(self) -> Iterator[Left]:
        """A server installs what the project asks for."""
        if not self._requires_the_engine:
            for one in self._all_left():
                if one.advice == advice.REQUIREMENT and advice.is_for_a_server(one.subject):
                    yield one._replace(advice=advice.SERVED_REQUIREMENT)
                    return

    def _all_left(self) -> Iterator[Left]:
        for path, result in self._results.items():
            loop = self._langgraph_loop_near(path) if result.need_our_loop else None
            mixed = [Note(*saver, advice.on_mixing(loop)) for saver in result.need_our_loop if loop]
            for note in sorted({*result.notes, *mixed}):
                yield Left(path, result.place_of(note.line), note.subject, note.advice)
        for path, pin in self._each_pin():
            if pin.is_too_old():
                yield Left(path, pin.place, str(pin), _TOO_OLD[pin.package])

    def remarks(self) -> Iterator[str]:
        installed = installed_versions().get("langgraph")
        for path, pin in self._each_pin() if self.edits else ():
            if pin.is_too_old():
                continue
            if pin.package == pins.PYTHON and pin.allows_too_old():
                yield advice.on_lower_python(f"{as_typed(path)}:{pin.place}", pin.written)
            elif pin.package == pins.LANGGRAPH and installed and not pin.allows(Version(installed)):
                yield advice.on_other_langgraph(f"{as_typed(path)}:{pin.place}", pin.written, installed)
        if self._has_a_server():
            yield advice.SERVER.remedy
        if self._moves_a_builder:
            yield advice.on_behaviour(self._version, installed)

    def _langgraph_loop_near(self, path: Path) -> str | None:
        """In any module, since a saver is seldom made where its graph is built. Notebooks stand apart."""
        for other in (path, *(one for one in self._results if one.suffix != files.NOTEBOOK)):
            for line in (result := self._results[other]).langgraph_loops:
                return f"{as_typed(other)}:{result.place_of(line)}"
        return None

    def _each_pin(self) -> Iterator[tuple[Path, Pin]]:
        return ((path, pin) for path, found in self._pins.items() for pin in found)

    def _read(self, path: Path, content: bytes) -> Rewritten:
        result, is_notebook = Rewritten(content), path.suffix == files.NOTEBOOK
        is_code = path.suffix in files.PYTHON or not references.is_of_interest(path)
        is_parsed = is_code and _WORTH_PARSING.search(content.replace(b"\0", b""))
        if is_parsed:
            result = (notebooks.rewrite_notebook if is_notebook else rewrite)(content, self._version)
        imports = {note.line for note in result.notes}  # setup.py is read in both ways
        result.notes += [note for note in references.notes_on_file(path, content) if note.line not in imports]
        self._requires_the_engine |= references.requires_the_engine(path, content)
        if references.is_of_interest(path) or (is_notebook and is_parsed):
            self._pins[path] = pins.pins_in(path, content)
        return result
