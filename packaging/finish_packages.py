"""Finishes the packages: adds licences to the repaired wheels, and makes the archive for C and C++.

The archive takes its libraries from a wheel. auditwheel has given those names of their own, so
they cannot be mistaken for other versions in the user's program.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
NOTICE = """\
rondel is under the licence in LICENSE. This package also holds code from the projects below, whose
licences are in the folders of their names. The shared libraries are conda-forge's builds, or for
libcsv Debian's, where you can find the source of each. You may replace them.

"""


def stem_of(library: str) -> str:
    """The same for libfmt.so.9 and for auditwheel's libfmt-0123abcd.so.9.1.0."""
    return re.sub(r"(-[0-9a-f]{8})?\.so.*", "", Path(library).name)


def conda_packages(prefix: Path) -> dict[str, Any]:
    records = [json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json")]
    return {record["name"]: record for record in records}


def licence_files(record: Any) -> list[Path]:
    folder = Path(record["extracted_package_dir"]) / "info" / "licenses"
    return [file for file in folder.rglob("*") if file.is_file()]


def collect_licences(
    arguments: argparse.Namespace, libraries: Iterable[Path], folder: Path
) -> None:
    packages = conda_packages(arguments.toolchain) | conda_packages(arguments.onnxruntime)
    owners = {
        stem_of(file): name
        for name, record in packages.items()
        for file in record["files"]
        if re.fullmatch(r"lib/[^/]+\.so\.[\d.]+", file)
        and not (arguments.toolchain / file).is_symlink()
    }
    names = {*arguments.compiled_in, "onnxruntime-cpp"}
    names |= {owners[stem] for stem in {stem_of(file.name) for file in libraries} - {"libcsv"}}
    # GCC's packages lack their licence, which is the same as that of the binary utilities.
    gcc = [arguments.toolchain / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"]
    gcc += [f for f in licence_files(packages["ld_impl_linux-64"]) if f.name == "COPYING3"]
    texts = {
        f"{name}-{packages[name]['version']}": (
            gcc if "GCC-exception" in packages[name]["license"] else licence_files(packages[name])
        )
        for name in names
    }
    nanobind = next(arguments.python.glob("lib/*/site-packages/nanobind-*.dist-info"))
    texts[nanobind.stem] = list(nanobind.rglob("LICENSE*"))
    # This header, which nanobind compiles in, holds its licence at the top.
    texts["robin-map"] = [nanobind.parent / "nanobind/ext/robin_map/include/tsl/robin_map.h"]
    # These two come from Debian's packages: a library, and the schema of ONNX files.
    share = Path("/usr/share")
    texts["libcsv"] = [share / "doc/libcsv3/copyright", share / "common-licenses/LGPL-2.1"]
    texts["onnx"] = [share / "doc/libonnx-dev/copyright"]

    for project, files in texts.items():
        if not files:
            sys.exit(f"no licence was found for {project}")
        (folder / project).mkdir(parents=True)
        for file in files:
            shutil.copyfile(file, folder / project / file.name)
    shutil.copy(ROOT / "LICENSE", folder)
    (folder / "NOTICE").write_text(NOTICE + "".join(f"{project}\n" for project in sorted(texts)))


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def make_archive(installed: Path, libraries: Path, licences: Path, archive: Path) -> None:
    for modules in installed.glob("lib/python3*"):  # Those belong in the wheel alone.
        shutil.rmtree(modules)
    programs = [*installed.glob("bin/*"), *installed.glob("lib/*.so*")]
    private = shutil.copytree(libraries, installed / "lib" / "rondel")
    renamed = {stem_of(library.name): library.name for library in private.iterdir()}
    for program in programs:
        if program.is_symlink():
            continue
        for needed in run("patchelf", "--print-needed", program).split():
            if stem_of(needed) in renamed:
                run("patchelf", "--replace-needed", needed, renamed[stem_of(needed)], program)
        path = "$ORIGIN/" + os.path.relpath(private, program.parent)
        run("patchelf", "--force-rpath", "--set-rpath", path, program)
    shutil.copytree(licences, installed / "share" / "licenses" / "rondel")
    with tarfile.open(archive, "w:gz") as file:
        file.add(installed, archive.name.removesuffix(".tar.gz"))


def main(arguments: argparse.Namespace) -> None:
    for wheel in arguments.wheels:
        with tempfile.TemporaryDirectory() as temporary:
            run(sys.executable, "-m", "wheel", "unpack", "--dest", temporary, wheel)
            [unpacked] = Path(temporary).iterdir()
            [information] = unpacked.glob("*.dist-info")
            libraries, licences = unpacked / "rondel.libs", information / "licenses"
            collect_licences(arguments, libraries.iterdir(), licences)
            run(sys.executable, "-m", "wheel", "pack", "--dest-dir", arguments.output, unpacked)
            if wheel == arguments.wheels[-1]:
                archive = arguments.output / f"{unpacked.name}-linux-x86_64.tar.gz"
                make_archive(arguments.installed, libraries, licences, archive)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toolchain", type=Path, required=True, help="conda-forge's packages")
    parser.add_argument("--installed", type=Path, required=True, help="what `meson install` made")
    parser.add_argument("--compiled-in", nargs="+", default=[], help="packages whose headers count")
    parser.add_argument("--onnxruntime", type=Path, required=True, help="ONNX Runtime's package")
    parser.add_argument("--python", type=Path, required=True, help="the environment with nanobind")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--wheels", nargs="+", type=Path, required=True)
    main(parser.parse_args())
