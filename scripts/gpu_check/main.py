"""Holds the GPU to the CPU's results, times it beside cuDNN, and runs compute-sanitizer.

It goes on past a failure, and exits 1 if any step has failed or was not reached.
"""

import argparse
import importlib.util
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import nvidia
import report
from bundle import CHECK, CUDNN, FOLDERS, RESIDENT, ROOT, Bundle, build_programs
from runner import Runner


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    add = parser.add_argument
    add("--prepare", action="store_true", help="only make the bundle")
    add("--simulate", action="store_true", help="use the simulator in place of a GPU")
    add("--bundle", type=Path, default=ROOT / "build/gpu-check", help="where the bundle is")
    add("--results", type=Path, help="where the results go (default: results, in the bundle)")
    add("--from", dest="build", type=Path, help="make the bundle from this build folder")
    add(
        "--models",
        type=Path,
        default=ROOT.parent / "shared/models",
        help="a folder for each model, with model.onnx and inputs.npz",
    )
    add("--nets", type=int, default=200, help="how many random step nets (default: 200)")
    add("--seconds", type=float, default=540, help="the deadline of all steps (default: 540)")
    add("--only", default="", help="run the steps whose names match this regular expression")
    options = parser.parse_args()
    if options.nets < 1 or not 0 < options.seconds <= 1e6:
        parser.error("expected at least 1 for --nets, and 0 to 1000000 for --seconds")
    try:
        options.only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only: {error}")
    return options


def take_in_edits(runner: Runner, bundle: Bundle) -> None:
    if bundle.is_stale("library"):
        runner.say("== this run leaves out edits to src/ and include/; --prepare takes them in")
    for name in FOLDERS:
        if (bundle.folder / name).exists() and bundle.is_stale(name):
            script = Path(__file__).with_name("rebuild.py")
            runner.run(f"rebuilding {name}", [sys.executable, "-B", script, bundle.folder, name])


def list_shapes(runner: Runner, check: list[str]) -> str:
    try:
        return subprocess.check_output([*check, "shapes"], text=True, timeout=10)
    except (OSError, subprocess.SubprocessError) as error:
        runner.say(f"listing the shapes: {error}")
        runner.failed.append("listing the shapes")
        return ""


def run_steps(runner: Runner, bundle: Bundle, simulate: bool, nets: int) -> None:
    """What decides the most comes first."""
    device = "sim" if simulate else "gpu"
    check, resident = ([str(bundle.folder / name), device] for name in (CHECK, RESIDENT))
    shapes = list_shapes(runner, check)

    def on_gpu(name: str, command: list[str], stdin: str = "") -> None:
        if simulate:
            runner.skip(name, "it needs a GPU")
        else:
            runner.step(name, command, stdin)

    on_gpu("the machine", ["nvidia-smi"])
    runner.step("kernels", [*check, "kernels"])
    runner.step("resident kernel", [*resident, "check"])
    runner.step("timing of rondel", [*check, "time"])
    runner.step("timing of the resident kernel", [*resident, "time"], shapes)
    on_gpu("timing of cuDNN", [str(bundle.folder / CUDNN)], shapes)
    runner.step("concurrent callers", [*check, "callers"])
    runner.step("streams", [*check, "streams"])
    on_gpu("host program", [*check, "host"])
    runner.step("random step nets", [*check, "nets", str(nets)])
    runner.step("stress", [*check, "stress", "1" if simulate else f"{runner.seconds / 50}"])
    runner.step("timing of the CPU", [*check, "cpu"])
    if importlib.util.find_spec("torch"):
        script = ROOT / "tests/cuda/time_pytorch.py"
        runner.step("timing of PyTorch", [sys.executable, script, device], shapes)
    else:
        runner.skip("timing of PyTorch", "it is not installed")
    models = sorted(bundle.folder.glob("models/*"))
    for folder in models:
        runner.step(f"model {folder.name}", [*check, "model", folder])
    if not models:
        runner.skip("models", "the bundle has none")
    for tool, name, command in [
        ("memcheck", "kernels", [*check, "kernels"]),
        ("memcheck", "step nets", [*check, "nets", "10"]),
        ("memcheck", "resident kernel", [*resident, "check"]),
        ("synccheck", "kernels", [*check, "kernels"]),
        ("racecheck", "resident kernel", [*resident, "check"]),
    ]:
        sanitizer = [nvidia.tool("compute-sanitizer"), "--tool", tool, "--error-exitcode", "1"]
        on_gpu(f"{tool} of the {name}", sanitizer + command)
    on_gpu("sticky error", [*check, "fault"])

    if times := (runner.results / "times.tsv").read_text():
        for line in report.table(shapes, times):
            runner.say(line)
        if simulate:
            runner.say("These are the simulator's times on small shapes, and say nothing of a GPU.")


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the step is ended too.
    bundle = Bundle(options.bundle)
    if options.prepare or options.build or not bundle.manifest.exists():
        print(f"== making the bundle in {bundle.folder}", flush=True)
        bundle.prepare(options.build or build_programs(not options.simulate), options.models)
    if options.prepare:
        return subprocess.call(["du", "-sh", bundle.folder])

    folders = [os.environ.get("LD_LIBRARY_PATH"), *map(str, nvidia.folders("lib64", "lib"))]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    runner = Runner(options.results or bundle.folder / "results", options.seconds, options.only)
    take_in_edits(runner, bundle)
    run_steps(runner, bundle, options.simulate, options.nets)
    for name in runner.failed:
        runner.say(f"== FAILED: {name}")
    where = "simulator" if options.simulate else "GPU"
    runner.say(
        f"== {runner.passed} steps passed and {len(runner.failed)} failed on the {where}, "
        f"in {runner.elapsed():.0f} s; the results are in {runner.results}"
    )
    return 0 if runner.passed and not runner.failed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"gpu-check: {failure}")
    except KeyboardInterrupt:
        sys.exit("gpu-check: interrupted")
