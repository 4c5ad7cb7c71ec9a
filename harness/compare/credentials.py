"""Telling apart the credentials that come from no variable, for which a call's details have only one label.

Each run's outcome has their digests. `record` notes which of them every run makes anew, such as a nonce.
A candidate must send the baseline's in place of all others.
"""

from __future__ import annotations

from collections import defaultdict

from harness.compare.findings import Finding
from harness.compare.reference import Reference
from harness.formats.outcome import Outcome
from harness.formats.recording import Call, named


def secrets_unlike(calls: list[Call], left: Outcome, right: Outcome) -> list[tuple[int, str]]:
    """Where both runs sent such a secret, but not the same: a call's position, and a path in its details.

    Those that each run is known to make anew are left out.
    """
    ours, theirs = _digests(left), _digests(right)
    unlike = (where for where, digests in ours.items() if theirs.get(where, digests) != digests)
    return [(position, path) for position, path in unlike if path not in calls[position].new_secrets]


def note_new_secrets(calls: list[Call], one: Outcome, other: Outcome) -> None:
    """Those that two runs of the original do not share, so that a candidate need not."""
    for position, path in secrets_unlike(calls, one, other):
        calls[position].new_secrets.append(path)


def other_credential(reference: Reference, run: Outcome) -> Finding | None:
    if reference.baseline is None or not (reference.recorded and reference.recorded.details):
        return None
    for position, path in secrets_unlike(reference.calls, reference.baseline, run):
        call = reference.calls[position]
        return Finding(f"{named(call)} gets another secret or generated value at {path}", call.place)
    return None


def _digests(run: Outcome) -> dict[tuple[int, str], set[str]]:
    digests = defaultdict(set)
    for sent in run.sent_secrets:
        digests[sent.position, sent.path].add(sent.digest)
    return digests
