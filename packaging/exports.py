"""Prints the linker's version script that exports what a folder of public headers declares.

It counts on clang-format, which starts whatever is directly in the namespace in the first column.
"""

import re
import sys
from pathlib import Path

TYPE = r"^(?:class|struct) (\w+)[^;\n]*\{"
FUNCTION = r"^(?!using|template|typedef)[\[a-zA-Z][^(=\n]*?\b(\w+)\("


def main(folder: str) -> None:
    text = "".join(header.read_text() for header in sorted(Path(folder).glob("*.h")))
    print("{\n  global:\n    rondel_*;")
    for name in sorted({*re.findall(TYPE, text, re.M), *re.findall(FUNCTION, text, re.M)}):
        # Functions and members, const members, and a class's type information and virtual table.
        for kind in ("N", "NK", "T[ISV]N"):
            print(f"    _Z{kind}6rondel{len(name)}{name}*;")
    print("  local:\n    *;\n};")


if __name__ == "__main__":
    main(sys.argv[1])
