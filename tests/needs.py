"""What some tests need. CI provides it all, so there a lack is a failure."""

import os
import shutil
import sys
from importlib import import_module

import pytest


def need(program, variable=None):
    """Skip unless this program is on the path, and this environment variable is set."""
    if not shutil.which(program) or (variable and variable not in os.environ):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not set up")


def need_library(name):
    """Import PyMC or NumPyro, which the extra `dev` brings from Python 3.12 on."""
    return import_module(name) if sys.version_info >= (3, 12) else pytest.importorskip(name)
