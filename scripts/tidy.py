"""Runs clang-tidy on a unity build's sources: python scripts/tidy.py BUILD [PART OF A PATH].

Most of its time goes on system headers, so the folders that share them are checked as one unit.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# nanobind is not ours, and the AVX-512 kernels are the same source as the AVX2 ones.
LEFT_OUT = r"(/nanobind|kernels_avx512)-"
# The largest first.
GROUPS = {
    "library": r"^src/(base|sched|graph|ir|primitives|onnx|passes|autodiff|model|streaming|compile|"
    r"session|bindings/c)/|/libkernels\.a|^cuda/",
    "server": r"^src/(net|protocol|remote|tools/serve)/|/rondel-serve",
    "command": r"^src/tools/(cli|stress)/",
    "tests": r"^tests/(cuda/|rondel_tests|kernel_tests)",
    "bindings": r"^src/bindings/",
    "benchmarks": r"^bench/",
    "programs": r"^(examples|tests)/",
}
# Each program of a group gets its own names for these.
ENTRY_POINTS = ["main", "LLVMFuzzerTestOneInput"]
FLAG = r"-(?:std=|D|I|m|isystem ?)\S+"


def inclusion(file: str, number: int) -> str:
    renames = [f"#undef {name}\n#define {name} {name}_{number}\n" for name in ENTRY_POINTS]
    return "".join(renames) + f'#include "{file}"\n'


def commands_for(build: Path, wanted: str) -> list[list[str]]:
    groups: dict[str, list[dict[str, str]]] = defaultdict(list, {name: [] for name in GROUPS})
    for unit in json.loads((build / "compile_commands.json").read_text()):
        file = unit["file"]
        if wanted in file and not re.search(LEFT_OUT, file):
            names = [name for name, pattern in GROUPS.items() if re.search(pattern, file)]
            groups[names[0] if names else Path(file).stem].append(unit)
    commands = []
    for name, units in groups.items():
        if not units:
            continue
        source = build / f"tidy-{name}.cpp"
        source.write_text("".join(inclusion(unit["file"], i) for i, unit in enumerate(units)))
        words = " ".join(word for unit in units for word in shlex.split(unit["command"]))
        flags = dict.fromkeys(flag.replace(" ", "") for flag in re.findall(f" ({FLAG})", words))
        commands.append(["clang-tidy", "--quiet", source.name, "--", *flags])
    return commands


def main() -> int:
    build = Path(sys.argv[1])

    def check(command: list[str]) -> int:
        done = subprocess.run(command, cwd=build, capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout, done.stderr, flush=True)
        return done.returncode

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return int(any(list(pool.map(check, commands_for(build, "".join(sys.argv[2:]))))))


if __name__ == "__main__":
    sys.exit(main())
