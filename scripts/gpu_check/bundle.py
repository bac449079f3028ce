"""The folder that goes to a machine with a GPU: the check's programs and all that they need.

It also holds the rest of rondel as an archive with its headers, so that a compiler and nvcc are
enough to build the programs again after an edit to the GPU's code.
"""

import hashlib
import json
import re
import shlex
import shutil
import subprocess
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
CHECK, RESIDENT, CUDNN = "rondel_gpu_check", "resident_bench", "cudnn_bench"
FOLDERS = {CHECK: "tests/cuda", RESIDENT: "bench/gpu", CUDNN: "bench/gpu"}
# The sources that each program can be built from again, and those that are fixed in the bundle.
SOURCES = {
    CHECK: ["cuda/*", "tests/cuda/*", "bench/gpu/timing.h"],
    RESIDENT: ["bench/gpu/*"],
    CUDNN: ["bench/gpu/*.h", "bench/gpu/stack.cpp", "bench/gpu/cudnn_bench.cpp"],
    "library": ["include/**/*", "src/**/*"],
}
# A machine's own C and C++ runtimes serve, if they are no older. NVIDIA's libraries are too large.
NOT_CARRIED = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|[a-z]+san|cud\w+|cublas\w*)\.so")


def fingerprint(name: str) -> str:
    digest = hashlib.sha256()
    for file in sorted(file for pattern in SOURCES[name] for file in ROOT.glob(pattern)):
        if file.suffix in (".h", ".cpp", ".cu"):
            digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True)


def ninja() -> str:
    return shutil.which("ninja") or str(ROOT / "build/venv/bin/ninja")


def programs_in(build: Path) -> dict[str, str]:
    """The targets that a configured build folder has, which depends on what the machine has."""
    targets = output_of(ninja(), "-C", build, "-t", "targets", "all")
    wanted = {name: f"{folder}/{name}" for name, folder in FOLDERS.items()}
    return {name: target for name, target in wanted.items() if f"\n{target}:" in targets}


def build_programs(needs_toolkit: bool) -> Path:
    """Only the first call installs anything, and so needs the network."""
    build = ROOT / "build/gpu"
    if not (build / "build.ninja").exists():
        steps = 'scripts/setup --tests && . scripts/common.sh && use_venv && configure gpu "$@"'
        options = ["-Dtests=true", "-Dunity=on", "-Dunity_size=1000", "-Dserve=disabled"]
        options.append("-Dcuda=enabled" if needs_toolkit else "-Dcuda=auto")
        subprocess.run(["bash", "-ec", steps, "bash", *options], cwd=ROOT, check=True)
    subprocess.run([ninja(), "-C", build, *programs_in(build).values()], check=True)
    return build


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.manifest = self.folder / "bundle.json"
        self.kit = self.folder / "kit"

    def read(self) -> dict[str, Any]:
        return dict(json.loads(self.manifest.read_text()))

    def is_stale(self, name: str) -> bool:
        return bool(self.read()["fingerprints"][name] != fingerprint(name))

    def mark_fresh(self, name: str) -> None:
        facts = self.read()
        facts["fingerprints"][name] = fingerprint(name)
        self.manifest.write_text(json.dumps(facts, indent=1))

    def prepare(self, build: Path, models: Path) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.manifest.unlink(missing_ok=True)
        programs = programs_in(build)
        for name, target in programs.items():
            subprocess.run(["strip", "-o", self.folder / name, build / target], check=True)
            for library, path in re.findall(r"(\S+) => (/.*) \(", output_of("ldd", build / target)):
                if not NOT_CARRIED.match(library):
                    shutil.copyfile(path, self.folder / library)
        for inputs in sorted(models.glob("*/inputs.npz")):
            folder = self.folder / "models" / inputs.parent.name
            with zipfile.ZipFile(inputs) as arrays:
                arrays.extractall(folder / "inputs")
            shutil.copyfile(inputs.with_name("model.onnx"), folder / "model.onnx")

        commands = output_of(ninja(), "-C", build, "-t", "commands", programs[CHECK])
        link = shlex.split(commands.splitlines()[-1])
        self.make_kit(build, (word for word in link if word.endswith(".a")))
        facts = {
            "has_toolkit": any("cudart_static" in word for word in link),
            "link_flags": [word for word in link if word.startswith(("-Wl,--wrap", "-fsanitize"))],
            "fingerprints": {name: fingerprint(name) for name in [*programs, "library"]},
        }
        self.manifest.write_text(json.dumps(facts, indent=1))

    def make_kit(self, build: Path, archives: Iterable[str]) -> None:
        for header in [*ROOT.glob("include/**/*.h"), *ROOT.glob("src/**/*.h")]:
            copy = self.kit / header.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(header, copy)
        fmt = Path(output_of("pkg-config", "--variable=includedir", "fmt").strip()) / "fmt"
        shutil.copytree(fmt, self.kit / "include/fmt", dirs_exist_ok=True)
        # Meson's archives are thin: they list their objects' paths.
        fixed = [name for name in archives if name.startswith("src/") or "check_npy" in name]
        objects = [o for name in fixed for o in output_of("ar", "t", name, cwd=build).splitlines()]
        archive = self.kit / "librondel.a"
        archive.unlink(missing_ok=True)
        subprocess.run(["ar", "qcs", archive, *objects], cwd=build, check=True)
        subprocess.run(["strip", "--strip-unneeded", archive], check=True)
