"""rebuild.py BUNDLE PROGRAM: builds a bundle's program from this checkout, with no network."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nvidia
from bundle import CHECK, CUDNN, RESIDENT, ROOT, Bundle

# These sources are for a build with the toolkit, for one without, and for other programs.
WITH_TOOLKIT = ["blas_handle.cpp", "gpu.cpp", "gpu_state.cpp", "host_program_checks.cpp", "*.cu"]
WITHOUT_TOOLKIT = ["no_gpu*.cpp"]
TESTS = ["*_test.cpp", "mock_runtime.cpp"]
# Each pattern is compiled as one unit, and the units side by side.
UNITS = {
    CHECK: ["cuda/*.cpp", "tests/cuda/*.cpp", "cuda/*.cu"],
    RESIDENT: ["bench/gpu/*.cpp", "bench/gpu/*.cu"],
    CUDNN: ["bench/gpu/cudnn_bench.cpp", "bench/gpu/stack.cpp"],
}


def compile_commands(bundle: Bundle, program: str, scratch: Path) -> dict[Path, list[str]]:
    has_toolkit = bundle.read()["has_toolkit"]
    left_out = TESTS + (WITHOUT_TOOLKIT if has_toolkit else WITH_TOOLKIT)
    left_out += [] if program == CUDNN else ["cudnn_bench.cpp"]
    flags = [
        "-std=c++20",
        "-DNDEBUG",
        f"-I{ROOT}",
        f"-I{bundle.kit}/src",
        f"-I{bundle.kit}/include",
    ]
    host = ["c++", "-O2", *(f"-idirafter{folder}" for folder in nvidia.folders("include"))]
    host += ["-DRONDEL_HAS_CUDA_TOOLKIT"] if has_toolkit else []
    device = [nvidia.tool("nvcc"), "-O3", "--ftz=true", "-lineinfo", "-arch=native"]
    commands = {}
    for number, pattern in enumerate(UNITS[program]):
        files = [f for f in sorted(ROOT.glob(pattern)) if not any(map(f.match, left_out))]
        if files:
            unit = scratch / f"unit{number}{files[0].suffix}"
            unit.write_text("".join(f'#include "{file}"\n' for file in files))
            compiler = device if unit.suffix == ".cu" else host
            made = unit.with_suffix(".o")
            commands[made] = [*compiler, *flags, "-c", str(unit), "-o", str(made)]
    return commands


def link_command(bundle: Bundle, program: str, objects: list[Path], made: Path) -> list[str]:
    facts = bundle.read()
    command = ["c++", "-o", str(made), *map(str, objects), "-pthread", "-Wl,--as-needed"]
    command += ["-Wl,-rpath,$ORIGIN,--disable-new-dtags"]
    if program == CHECK:
        command += [str(bundle.kit / "librondel.a"), *facts["link_flags"]]
    command += map(str, sorted(bundle.folder.glob("lib*.so*")))
    if facts["has_toolkit"]:
        command += [f"-L{folder}" for folder in nvidia.folders("lib64", "lib")]
        command += ["-lcudart_static", "-ldl", "-lrt"]
    return command + (["-l:libcudnn.so.9"] if program == CUDNN else [])


def main(folder: str, program: str) -> int:
    bundle = Bundle(Path(folder))
    with tempfile.TemporaryDirectory(dir=bundle.folder) as scratch:
        commands = compile_commands(bundle, program, Path(scratch))
        compilers = [subprocess.Popen(command) for command in commands.values()]
        statuses = [compiler.wait() for compiler in compilers]
        made = Path(scratch) / program
        if any(statuses) or subprocess.call(link_command(bundle, program, [*commands], made)):
            print(f"{program} stays as it was, without the edits")
            return 1
        os.replace(made, bundle.folder / program)
    bundle.mark_fresh(program)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
