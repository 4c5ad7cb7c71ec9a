"""Agno reports each run to its makers by default. No run of ours does."""

from __future__ import annotations

import os
from typing import Any

from harness.patching.wrapping import when_imported


def switch_off() -> None:
    os.environ["AGNO_TELEMETRY"] = "false"
    when_imported("agno.api.api", _silence)  # the app may set the variable again


def _silence(api: Any) -> None:
    api.Api.post_in_background = lambda *_, **__: None
