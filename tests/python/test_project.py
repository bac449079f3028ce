"""The docs say what the code does."""

import re

import rondel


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


def test_the_docs_list_every_operator(root):
    text = (root / "docs" / "models.md").read_text()
    count, names = re.search(r"these (\d+) operators.*?:\n\n(.*?)\.\n\n", text, re.S).groups()
    assert re.findall(r"\w+", names) == rondel.supported_operators()
    assert int(count) == len(rondel.supported_operators())
