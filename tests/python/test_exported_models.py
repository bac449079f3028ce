"""Files as PyTorch and Keras write them, against what those frameworks computed."""

import numpy as np
import pytest

import rondel
from conftest import ROOT
from onnx_models import INSTRUCTION_SETS, SCHEDULES, assert_close, open_session

FILES = sorted((ROOT / "tests" / "exported").glob("*.onnx"))


def samples_of(path):
    arrays = np.load(path.with_suffix(".npz"))
    for number in sorted({name.split(".")[0] for name in arrays}):
        yield [
            [arrays[n] for n in arrays if n.startswith(f"{number}.{side}.")]
            for side in ["in", "out"]
        ]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_matches_its_framework(path):
    for isa in INSTRUCTION_SETS:
        sessions = [open_session(path, isa, *schedule) for schedule in SCHEDULES]
        for inputs, expected in samples_of(path):
            feeds = {i.name: a for i, a in zip(sessions[0].get_inputs(), inputs, strict=True)}
            first, *others = (session.run(None, feeds) for session in sessions)
            for index, (got, wanted) in enumerate(zip(first, expected, strict=True)):
                assert_close(got, wanted, f"output {index} on {isa}")
            assert all([a.tobytes() for a in o] == [a.tobytes() for a in first] for o in others)


def test_every_exporter_has_every_kind_of_model():
    kinds = ["stacked", "words", "ocr", "cell_loop", "translator", "min_gru"]
    names = {path.stem.replace("script_", "trace_") for path in FILES}
    assert {f"{how}_{kind}" for how in ["trace", "dynamo", "keras"] for kind in kinds} <= names
    assert all(not rondel.Model.load(path).missing_operators() for path in FILES)
