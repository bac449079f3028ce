"""Plants five bugs in the scheduler, one at a time, and checks that `rondel stress` finds each.

It works on a copy of the sources in build/planted, so the checkout is never changed. Run it as
`scripts/test planted`, which installs what it needs.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COPY = ROOT / "build" / "planted"
SECONDS = 60


@dataclass
class Bug:
    name: str
    file: str
    right: str
    wrong: str
    sanitizer: str = "none"


BUGS = [
    Bug(
        "a dropped write-after-read edge",
        "hazards.cpp",
        "for (const Touch& reader : readers) order(reader, touch, operators);",
        "if (!readers.empty()) order(readers.back(), touch, operators);",
    ),
    Bug(
        "a wrong recurrent count at the first step",
        "block_ring.h",
        "return chain.dynamic_inputs - chain.recurrent_inputs;",
        "return chain.dynamic_inputs - std::min(chain.recurrent_inputs, 1);",
    ),
    Bug(
        "a ring slot reused early",
        "block_ring.h",
        "slots_ = run.schedule.ring_slots();",
        "slots_ = run.schedule.ring_slots() - 1;",
    ),
    Bug("a lost wake-up", "sleeper.h", "{ const std::lock_guard lock(mutex_); }", ""),
    Bug(
        "a missing acquire",
        "block_ring.h",
        "arrivals.load(std::memory_order_acquire)",
        "arrivals.load(std::memory_order_relaxed)",
        "thread",
    ),
]


def copy_sources() -> None:
    for name in ["cuda", "include", "packaging", "src"]:
        shutil.copytree(ROOT / name, COPY / name, dirs_exist_ok=True)
    for name in ["meson.build", "meson_options.txt"]:
        shutil.copy2(ROOT / name, COPY)
    for bug in BUGS:  # Or Ninja would keep the last bug that it built.
        (COPY / "src" / "sched" / bug.file).touch()


def build(sanitizer: str) -> Path:
    folder = COPY / f"build-{sanitizer}"
    if not (folder / "build.ninja").exists():
        options = "-Dunity=on -Dunity_size=1000 -Dcuda=disabled -Dserve=disabled "
        options += (
            f" -Dinstruction_sets=[] -Db_sanitize={sanitizer} -Db_lundef=false -Dbuildtype=plain"
        )
        setup = ["meson", "setup", *options.split(), "-Dcpp_args=-Og -g1", str(folder), str(COPY)]
        subprocess.run(setup, check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["ninja", "--quiet", "-C", folder, "src/tools/cli/rondel"], check=True)
    return folder / "src" / "tools" / "cli" / "rondel"


def stress(command: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([command, "stress", *arguments], capture_output=True, text=True)


def passes_unplanted(sanitizer: str, seed: int) -> bool:
    done = stress(build(sanitizer), f"--seed={seed}", "--seconds=20")
    verdict = "passes" if done.returncode == 0 else f"FAILS\n{done.stderr}"
    print(f"no bug, with sanitizer {sanitizer}: {verdict}")
    return done.returncode == 0


def is_found(bug: Bug, seed: int) -> bool:
    file = COPY / "src" / "sched" / bug.file
    text = file.read_text()
    if text.count(bug.right) != 1:
        sys.exit(f"{bug.file} no longer has the line to change for {bug.name}")
    try:
        file.write_text(text.replace(bug.right, bug.wrong))
        command = build(bug.sanitizer)
    finally:
        file.write_text(text)
    start = time.monotonic()
    done = stress(command, f"--seed={seed}", f"--seconds={SECONDS}")
    seconds = time.monotonic() - start
    if done.returncode != 1 or seconds > SECONDS:
        print(f"{bug.name}: NOT FOUND within {SECONDS} s\n{done.stdout}{done.stderr}")
        return False
    report, replay = done.stderr.split("To replay it: ")
    again = stress(command, *replay.split()[2:])
    cause = report[report.rindex("rondel: ") :].splitlines()[0]
    print(f"{bug.name}: found in {seconds:.1f} s\n  {cause}")
    print(f"  {replay.strip()}: {'fails again' if again.returncode == 1 else 'DOES NOT FAIL'}")
    return again.returncode == 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    os.environ["TSAN_OPTIONS"] = f"halt_on_error=1 suppressions={ROOT}/tests/tsan.supp"
    copy_sources()
    clean = [passes_unplanted(sanitizer, seed) for sanitizer in ["none", "thread"]]
    found = [is_found(bug, seed) for bug in BUGS]
    sys.exit(0 if all(clean + found) else 1)
