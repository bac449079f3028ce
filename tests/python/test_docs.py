"""Runs the README's and the docs' blocks of shell, Python and C++, each page's in order."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import onnx.parser
import pytest

import rondel
from conftest import ROOT, SHARED_MODELS
from onnx_models import SANITIZED

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEED_A_SERVER = ["serving.md", "distributed.md"]  # test_serve_docs.py and test_ray.py run those.
# These take minutes, since they build rondel.
BUILDING = re.compile(r"^(scripts/|pip |meson |python3 -m venv|python bench/|build/)", re.M)
# The project's checks, of which this is one.
NEVER_RUN = re.compile(r"^(STRESS_\w+=\d+ )?scripts/(test|gpu-check|fuzz)\b.*", re.M)
NEED_SILERO = re.compile(r"silero_vad|speech\.csv")

pytestmark = pytest.mark.skipif(SANITIZED, reason="the release build is enough")


def blocks(page, language):
    return re.findall(rf"^```{re.escape(language)}\n(.*?)^```", page.read_text(), re.M | re.S)


def pages_with(language):
    chosen = [page for page in PAGES if blocks(page, language) and page.name not in NEED_A_SERVER]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def write_a_forecaster_and_its_table(folder):
    text = """<ir_version: 8, opset_import: ["": 17]>
    g (float[batch, 24, 3] x) => (float[batch, 3] y) {
        y = ReduceMean<axes = [1], keepdims = 0>(x)
    }"""
    onnx.save(onnx.parser.parse_model(text), folder / "forecaster.onnx")
    rows = [f"2026-01-0{1 + h // 24} {h % 24:02}:00,0.{h},0.31,0.12,holiday\n" for h in range(48)]
    (folder / "weather.csv").write_text("date,load,temp,wind,note\n" + "".join(rows))


@pytest.fixture
def checkout(tmp_path, morse_model):
    """A copy of the project, with the files that the docs leave to the reader."""
    folder = tmp_path / "rondel"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns("build", ".*_cache", ".git"))
    for name in ["model.onnx", "MODEL.onnx"]:
        shutil.copy(morse_model, folder / name)
    shutil.copy(ROOT / "examples" / "with_onnxruntime" / "app.py", folder)
    np.savez(folder / "inputs.npz", signal=np.zeros((50, 1, 1), np.float32))
    write_a_forecaster_and_its_table(folder)
    if SHARED_MODELS.is_dir():
        (folder / "silero_vad.onnx").symlink_to(SHARED_MODELS / "silero_vad" / "model.onnx")
        (folder / "speech.wav").symlink_to(SHARED_MODELS / "speech.wav")
    return folder


def run(command, folder, **environment):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def on_the_simulator(text):
    return re.sub(r'(--device |device=")cuda\b', r"\1cuda:sim", text)


def run_commands(commands, checkout, **environment):
    lines = on_the_simulator(NEVER_RUN.sub("", "".join(commands))).splitlines()
    kept = [line for line in lines if SHARED_MODELS.is_dir() or not NEED_SILERO.search(line)]
    run(["bash", "-exc", "\n".join(kept)], checkout, **environment)
    if kept != lines:
        pytest.skip("../shared/models does not exist, so the commands on Silero VAD were left out")


@pages_with("sh")
def test_the_commands_run(page, checkout):
    quick = [block for block in blocks(page, "sh") if not BUILDING.search(block)]
    # The flags that say how long to go on for are cut short.
    quick = [re.sub(r"--seconds \d+", "--seconds 0", block) for block in quick]
    run_commands([re.sub(r"(?m)^rondel bench", r"\g<0> --seconds 0", b) for b in quick], checkout)


@pytest.mark.slow
@pages_with("sh")
def test_the_commands_that_build_run(page, checkout, tmp_path):
    slow = [block for block in blocks(page, "sh") if BUILDING.search(block)]
    run([sys.executable, "-m", "venv", tmp_path / "venv"], checkout)
    start = f". {tmp_path}/venv/bin/activate; unset PYTHONPATH\n"
    run_commands([start, *slow], checkout, DESTDIR=str(tmp_path / "installed"))


@pages_with("python")
def test_the_python_runs(page, checkout):
    if page.name == "onnxruntime.md":
        try:
            rondel.provider_path()
        except rondel.Error:
            pytest.skip("this build has no provider")
    all_blocks = blocks(page, "python")
    if NEED_SILERO.search("".join(all_blocks)) and not SHARED_MODELS.is_dir():
        pytest.skip("../shared/models does not exist")
    kept = [block for block in all_blocks if "import torch" not in block or find_spec("torch")]
    program = "import numpy as np\nimport rondel\n" + "".join(kept)
    run([sys.executable, "-c", on_the_simulator(program)], checkout)
    if kept != all_blocks:
        pytest.skip("PyTorch is not installed, so the block that needs it was left out")


def test_the_cpp_runs(checkout, build_folder):
    includes = ["<rondel/asio.h>", "<boost/asio.hpp>", "<array>"]
    functions, calls = [], []
    for page in PAGES:
        if not (code := "".join(blocks(page, "cpp"))):
            continue
        includes += re.findall(r"^#include (\S+)", code, re.M)
        body = re.sub(r"(?m)^#include.*", "", code)
        name = f"page_{len(calls)}"
        functions.append(f"boost::asio::awaitable<void> {name}() {{\n{body}\nco_return;\n}}\n")
        calls.append(f"co_spawn(io, {name}(), boost::asio::use_future);")
    main = "".join(
        f"{{ auto done = {call} io.restart(); io.run(); done.get(); }}" for call in calls
    )
    (checkout / "docs.cpp").write_text(
        "".join(f"#include {header}\n" for header in includes)
        + "".join(functions)
        + f"int main() {{ boost::asio::io_context io; {main} }}\n"
    )
    library = build_folder / "packaging"
    run(["c++", "-std=c++20", "-Iinclude", "docs.cpp", f"-L{library}", "-lrondel"], checkout)
    run(["./a.out"], checkout, LD_LIBRARY_PATH=str(library))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_new_primitive_compiles():
    (code,) = blocks(ROOT / "docs" / "development.md", "c++")
    headers = ["base/fail", "onnx/ops/op_table", "primitives/backward", "primitives/cost"]
    includes = "#include <numeric>\n" + "".join(f'#include "{name}.h"\n' for name in headers)
    command = ["c++", "-std=c++20", "-Iinclude", "-Isrc", "-fsyntax-only", "-xc++", "-"]
    program = f"{includes}namespace rondel::ops {{\n{code}}}\n"
    subprocess.run(command, input=program, cwd=ROOT, text=True, check=True)
