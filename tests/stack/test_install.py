"""The package installs from git. test_dashboard_queries.py plays the demo from a wheel."""

import pytest

from tests.support.installed import check_story, installed, run
from tests.support.needs import ROOT


@pytest.mark.heavy
def test_with_no_configuration_the_demo_tells_its_story_and_ends(tmp_path):
    program = installed(tmp_path, f"git+{ROOT.as_uri()}")
    check_story(run(program, "demo", "--once", "--speed", "60", "--listen", "127.0.0.1:0", cwd=tmp_path))
