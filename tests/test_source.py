"""Rules of the source that no linter checks."""

import ast
from collections import defaultdict

from support import ROOT


def test_each_class_name_has_one_meaning():
    homes = defaultdict(list)
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(file.name)
    assert len(homes) > 100
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
