import pytest

from tests.agno_port.overlap.chains import PLAN


@pytest.fixture
def plan(tmp_path):
    (path := tmp_path / "overlap.toml").write_text(PLAN)
    return path
