"""Taking the secrets out of a conversation, with all that any run of its thread has learnt."""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from harness.formats import storage
from harness.formats.outcome import Outcome, Pairs
from harness.formats.readings import WITHHELD
from harness.formats.recording import SecretShape
from harness.secrets import marks
from harness.secrets.options import learn_secrets, named_marks
from harness.secrets.rekeying import Rekeying
from harness.secrets.scrubber import KnownSecrets, Secrets
from harness.traffic.messages import Recorded


def withhold_seeds(parts: list[Recorded], known: Iterable[KnownSecrets]) -> None:
    """A run may draw a key that only a later one shows to be a secret. Its seeds would give that away."""
    unnamed = {value for one in known for value, mark in one.marks.items() if not marks.variable_of(mark)}
    for part in parts:
        recording = part.outcome.recording
        if recording and recording.readings and (unknown := unnamed - part.secrets.marks.keys()):
            text = storage.dumps("run", 1, storage.plain(part.outcome), is_for_people=False)
            if any(json.dumps(value, ensure_ascii=False)[1:-1] in text for value in unknown):
                for sequence in recording.readings.sequences.values():
                    sequence.draws = {name: [WITHHELD] * len(seeds) for name, seeds in sequence.draws.items()}


def scrubbed(
    outcome: Outcome, given: dict[str, Any], known: Iterable[KnownSecrets], key: str
) -> tuple[Outcome, dict[str, Any]]:
    """A secret in `given` gets the name of a variable, for which a replay has a stand-in."""
    rekeying = Rekeying((), Pairs(key))
    secrets = Secrets({}, (), rekeying)
    for one in known:
        secrets.learn(one)
    learn_secrets(given, secrets)
    plain, given = secrets.scrub([storage.plain(dataclasses.replace(outcome, fingerprints={})), given])
    # A seam may have marked a secret before its run knew the variable.
    names = {rekeying.mark(value): marks.placeholder(name) for name, value in secrets.by_variable().items()}
    names = named_marks(given, secrets.by_variable()) | names
    numbers: defaultdict[str, int] = defaultdict(itertools.count(1).__next__)

    def final(mark: str) -> str:
        return mark if marks.variable_of(mark) else names.get(mark) or marks.unnamed(numbers[mark])

    plain, given = marks.renamed([plain, given], final)
    clean = dataclasses.replace(
        storage.adapter(Outcome).validate_python(plain), fingerprints=outcome.fingerprints
    )
    for name in sorted(marks.variables_named_in([plain, given])):
        clean.recording.environment.secrets.setdefault(name, SecretShape())
    return clean, given
