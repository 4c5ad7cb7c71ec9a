"""A recording holds no more of what a library has generated than its files show anyway."""

import uuid

from harness.capture.nondeterminism.generated import keep_what_is_shown
from harness.formats.readings import Readings, SequenceReadings
from tests.corpus.app import App
from tests.harness.project import Project

MINTING = """
    from langchain_core.indexing.in_memory import InMemoryDocumentIndex
    from langchain_core.documents import Document

    def note(made):
        Path("made").write_text(made)

    def work(state):
        public, key, hidden = InMemoryDocumentIndex().upsert([Document(text) for text in "abc"])["succeeded"]
        note(f"{public} {key} {hidden}"[::-1])  # backwards, or these files would show them
        return {"out": {"document": public, "api_key": key}}
"""


def test_a_value_is_kept_as_far_as_it_is_shown():
    whole, part, hidden, last = (uuid.uuid4() for _ in range(4))
    sequence = SequenceReadings(generated={"lib": [one.hex for one in (whole, hidden, part, last)]})
    unused = SequenceReadings(generated={"lib": [uuid.uuid4().hex]})

    keep_what_is_shown(
        Readings(sequences={"a": sequence, "b": unused}), lambda: [f"doc{whole}.", f"ref {part.hex[:10]}"]
    )

    assert sequence.generated == {"lib": [whole.hex, "", part.hex[:10]]}
    assert unused.generated == {}


def test_a_key_that_a_library_draws_is_not_in_the_files(tmp_path):
    project = Project(tmp_path)
    project.write("app.py", App(MINTING).texts("")["app.py"])

    project.run("record", "app.py:graph", "--out", "s", "--input", '{"q": "hi"}')

    public, *private = project.read("made")[::-1].split()
    stored = "".join(project.files().values())
    assert public.replace("-", "") in stored
    assert not any(one[:8] in stored for one in private)
