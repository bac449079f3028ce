"""The docs say what the code does."""

import re
import runpy


def test_each_folder_includes_only_what_the_architecture_allows(root):
    table = (root / "docs" / "architecture.md").read_text()
    allowed = {
        folder: {folder, "rondel", *re.findall(r"`(\w+)`", uses)}
        for folder, uses in re.findall(r"^\| `src/(\w+)/` \|.*\|(.*)\|$", table, re.M)
    }
    assert sorted(allowed) == sorted(p.name for p in (root / "src").iterdir() if p.is_dir())
    for folder, uses in allowed.items():
        for file in (root / "src" / folder).glob("*.*"):
            included = set(re.findall(r'#include "(\w+)/', file.read_text()))
            assert included <= uses, file


def test_the_page_of_operators_is_what_the_table_gives(root, capsys):
    runpy.run_path(str(root / "scripts" / "operators_page.py"), run_name="__main__")
    assert (root / "docs" / "operators.md").read_text() == capsys.readouterr().out
