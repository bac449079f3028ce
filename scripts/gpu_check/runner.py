"""Runs steps against one deadline, and writes each result as it comes."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path

# A step that hangs must leave time for the others.
LARGEST_SHARE = 0.25


def end_group(process: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


class Runner:
    def __init__(self, results: Path, seconds: float, only: re.Pattern[str]) -> None:
        self.results, self.seconds, self.only = results, seconds, only
        self.start = time.monotonic()
        self.failed: list[str] = []
        self.passed = 0
        results.mkdir(parents=True, exist_ok=True)
        for name in ("log.txt", "steps.tsv", "times.tsv"):
            (results / name).write_text("")

    def elapsed(self) -> float:
        return time.monotonic() - self.start

    def append(self, file: str, line: str) -> None:
        with (self.results / file).open("a") as stream:
            print(line, file=stream)

    def say(self, line: str) -> None:
        print(line, flush=True)
        self.append("log.txt", line)

    def skip(self, name: str, reason: str) -> None:
        if self.only.search(name):
            self.say(f"== skipped: {name}, since {reason}")
            self.append("steps.tsv", f"{name}\tskipped\t0")

    def step(self, name: str, command: Sequence[str | Path], stdin: str = "") -> None:
        if self.only.search(name):
            self.run(name, command, stdin)

    def run(self, name: str, command: Sequence[str | Path], stdin: str = "") -> None:
        began = self.elapsed()
        limit = min(self.seconds - began, LARGEST_SHARE * self.seconds)
        self.say(f"== {name}, at {began:.0f} s")
        outcome = self.outcome_of(command, stdin, limit) if limit > 0 else "not run by the deadline"
        self.append("steps.tsv", f"{name}\t{outcome}\t{self.elapsed() - began:.1f}")
        if outcome == "passed":
            self.passed += 1
        else:
            self.say(f"{name}: {outcome}")
            self.failed.append(name)

    def outcome_of(self, command: Sequence[str | Path], stdin: str, limit: float) -> str:
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            return f"could not start: {error}"
        # The output is read apart, since a process that is stuck in the driver may outlast SIGKILL.
        reader = threading.Thread(target=self.relay, args=(process, stdin), daemon=True)
        reader.start()
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            if process.returncode is None:
                end_group(process)
        reader.join(5)
        if status is None:
            return f"stopped after {limit:.0f} s"
        return "passed" if status == 0 else f"failed with status {status}"

    def relay(self, process: "subprocess.Popen[str]", stdin: str) -> None:
        assert process.stdin
        assert process.stdout
        with contextlib.suppress(BrokenPipeError), process.stdin:
            process.stdin.write(stdin)
        for line in process.stdout:
            row = line.rstrip("\n")
            if re.fullmatch(r"[^\t]+\t[^\t]+\t\d+\.\d", row):
                self.append("times.tsv", row)
            else:
                self.say(row)
