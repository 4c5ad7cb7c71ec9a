"""Whether native code may have hidden a port's wrong file, by reading the real one in its place."""

from __future__ import annotations

from pathlib import PurePosixPath

from harness.compare.findings import Finding
from harness.compare.reference import Reference
from harness.formats.outcome import HiddenVersion, Outcome


def unverified_file(reference: Reference, port: Outcome) -> Finding | None:
    """A version that the baseline had too is the original's own."""
    baselines = (one for one in (reference.baseline, *reference.further_baselines) if one)
    known = {_wherever(version) for one in baselines for version in one.hidden_versions}
    for version in port.hidden_versions if port.native_readers else ():
        if _wherever(version) not in known:
            return Finding(
                f"the port gives {version.path} a content that the original is not known to give it, if only "
                f"for a time, and without kernel isolation native code ({', '.join(port.native_readers)}) "
                "would have read the real file instead. Check on Linux with kernel isolation, or capture "
                "the function that writes the file",
                is_compared=False,
            )
    return None


def _wherever(version: HiddenVersion) -> tuple[str, str]:
    """A port in a folder of its own may write beside itself."""
    return PurePosixPath(version.path).name, version.digest
