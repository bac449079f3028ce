"""The docs say what the code does."""

import enum
import inspect
import os
import re
import runpy
import subprocess
import sys

import pytest

import rondel.onnxruntime


def test_each_folder_includes_only_what_the_architecture_allows(root):
    table = (root / "docs" / "architecture.md").read_text()
    rows = re.findall(r"^\| `((?:src/)?([\w/]+))/` \|.*\|(.*)\|$", table, re.M)
    checked, above = set(), set()
    for path, folder, listed in rows:
        uses = set(re.findall(r"`([\w/]+)`", listed))
        assert uses <= above, folder
        above.add(folder)
        allowed = tuple(f"{name}/" for name in {folder, "rondel", *uses})
        for file in (root / path).rglob("*.[ch]*"):
            if file.suffix in (".h", ".cpp", ".cu"):
                checked.add(file)
                for header in re.findall(r'#include "(\w+/.*)"', file.read_text()):
                    assert header.startswith(allowed), file
    assert checked >= {*(root / "src").rglob("*.cpp"), *(root / "cuda").glob("*.cpp")}


def test_the_page_of_operators_is_what_the_table_gives(root, capsys):
    runpy.run_path(str(root / "scripts" / "operators_page.py"), run_name="__main__")
    assert (root / "docs" / "operators.md").read_text() == capsys.readouterr().out


@pytest.mark.parametrize("module", [rondel, rondel.onnxruntime], ids=lambda module: module.__name__)
def test_every_public_name_has_a_docstring(module):
    def is_described(thing):
        # nanobind writes a function's signature into its docstring.
        return any(line.strip() and "->" not in line for line in (thing.__doc__ or "").splitlines())

    public = {name: getattr(module, name) for name in module.__all__ if name[0] != "_"}
    for name, kind in list(public.items()):
        if inspect.isclass(kind) and not issubclass(kind, enum.Enum):
            for member in vars(kind):
                if member[0] != "_" and not inspect.ismemberdescriptor(getattr(kind, member)):
                    public[f"{name}.{member}"] = getattr(kind, member)
    assert [name for name, thing in public.items() if not is_described(thing)] == []


@pytest.mark.parametrize(("expected", "status"), [("name a build", 0), ("other", 1)])
def test_a_skip_fails_unless_it_is_expected(root, expected, status):
    test = "tests/python/test_fuzz_corpora.py"
    command = [sys.executable, "-m", "pytest", test, f"--expected-skips={expected}"]
    environment = {name: value for name, value in os.environ.items() if name != "RONDEL_BUILD"}
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout
