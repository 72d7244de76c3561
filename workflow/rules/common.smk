import sys
from pathlib import Path

from chainsweep.pipeline.bundle import PAPERS
from chainsweep.pipeline.workflow import Workflow

sweeps = Workflow(config, Path("config/config.yaml"))
STEP = "{params.python:q} -Pm chainsweep.pipeline.steps {params.call:q} {log:q} {threads} $PPID"
ENVIRONMENT = "../envs/step.yaml"
