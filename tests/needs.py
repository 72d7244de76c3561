"""Programs that some tests need. CI provides them all, so there a missing one is a failure."""

import os
import shutil

import pytest


def need(program, variable=None):
    """Skip unless this program is on the path, and this environment variable is set."""
    if not shutil.which(program) or (variable and variable not in os.environ):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not set up")
