"""The secrets of a scenario that can be known before its app runs."""

from __future__ import annotations

import os

from harness.engines import served
from harness.replay import environment
from harness.replay.rekeying import Rekeying
from harness.replay.secrets import Secrets
from harness.scenario import Scenario


def known_secrets(scenario: Scenario, rekeying: Rekeying | None = None) -> Secrets:
    secrets = Secrets(os.environ, scenario.settings.secrets, rekeying)
    secrets.add_variables(served.launch(scenario.settings.target, scenario.root).env)
    secrets.add_variables(environment.in_dotenv_file(scenario.root))
    return secrets
