import os
from pathlib import Path

import pytest

import rondel
from onnx_models import SANITIZED

ROOT = Path(__file__).resolve().parents[2]
SHARED_MODELS = ROOT.parent / "shared" / "models"


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def morse_model():
    return ROOT / "examples" / "demo" / "morse.onnx"


@pytest.fixture
def shared_models():
    if not SHARED_MODELS.is_dir():
        pytest.skip("../shared/models does not exist")
    return SHARED_MODELS


@pytest.fixture
def build_folder():
    if "RONDEL_BUILD" not in os.environ:
        pytest.skip("RONDEL_BUILD does not name a build folder")
    return Path(os.environ["RONDEL_BUILD"]).resolve()


@pytest.fixture(params=["avx512", "avx2"] + ([] if SANITIZED else ["portable"]))
def each_instruction_set(request, monkeypatch, morse_model):
    monkeypatch.setenv("RONDEL_ISA", request.param)
    if rondel.Session(morse_model).instruction_set != request.param:
        pytest.skip(f"this processor lacks {request.param}")
