"""The secrets of a scenario that can be known before its app runs."""

from __future__ import annotations

import os

from harness.capture.seams import environment
from harness.formats.scenario import Scenario
from harness.runner import langgraph_json
from harness.secrets.rekeying import Rekeying
from harness.secrets.scrubber import Secrets


def known_secrets(scenario: Scenario, rekeying: Rekeying | None = None) -> Secrets:
    secrets = Secrets(os.environ, scenario.settings.secrets, rekeying)
    secrets.add_variables(langgraph_json.launch(scenario.settings.target, scenario.root).env)
    secrets.add_variables(environment.in_dotenv_file(scenario.root))
    return secrets
