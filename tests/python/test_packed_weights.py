"""A packed weight takes the place of the file's, which comes back for whoever asks."""

import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import rondel
from onnx_models import SANITIZED, Net


def layers(dtype=np.float32, units=100):
    """Both directions of an LSTM whose units need padding, and a matrix that is used two ways."""
    net = Net()

    def weight(*shape):
        return net.random(*shape, scale=0.05).astype(dtype)

    x = net.feed(net.random(5, 1, units).astype(dtype))
    w, r = weight(2, 4 * units, units), weight(2, 4 * units, units)
    y = net.op("LSTM", x, w, r, hidden_size=units, direction="bidirectional")
    tied = net.operand(weight(units, 300))
    y = net.op("MatMul", net.op("Reshape", y, np.array([-1, units])), tied)
    y = net.op("Gemm", y, tied, transB=1)
    if dtype == np.float32:  # Some exporters write float_data rather than raw_data.
        first = net.initializers[0]
        first.float_data.extend(w.ravel())
        first.ClearField("raw_data")
    return net.model(y, dtypes=[dtype]), net.feeds


def weights_in(model):
    arrays = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
    return {name: array for name, array in arrays.items() if array.dtype.kind == "f"}


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("use", ["get_weights", "save", "another session", "threads"])
def test_the_weights_outlive_their_packing_and_their_file(tmp_path, dtype, use):
    model, feeds = layers(dtype)
    file = model.SerializeToString()
    path = tmp_path / "model.onnx"
    path.write_bytes(file)
    loaded = rondel.Model.load(path)
    path.write_bytes(b"")
    session = rondel.Session(loaded)
    (first,) = session.run(None, feeds)

    if use == "another session":
        np.testing.assert_array_equal(rondel.Session(loaded).run(None, feeds)[0], first)
    elif use == "save":
        session.save(path)
        assert path.read_bytes() == file
    elif use == "threads":
        with ThreadPoolExecutor(3) as pool:
            runs = [pool.submit(rondel.Session(loaded).run, None, feeds) for _ in range(2)]
            pool.submit(session.get_weights).result()
        for run in runs:
            np.testing.assert_array_equal(run.result()[0], first)
    np.testing.assert_equal(session.get_weights(), weights_in(model))
    assert session.fingerprint == len(file) << 32 | zlib.crc32(file)
    np.testing.assert_array_equal(session.run(None, feeds)[0], first)


def test_arrays_of_weights_stay_whole_when_those_are_packed_later():
    model, feeds = layers()
    session = rondel.Session(model.SerializeToString())
    held = session.get_weights()
    session.run(None, feeds)
    np.testing.assert_equal(held, weights_in(model))


@pytest.mark.usefixtures("each_instruction_set")
def test_weights_that_float16_holds_give_the_bits_of_float32():
    net = Net()
    weights = net.random(200, 130, scale=1e-3).astype(np.float16).astype(np.float32)
    weights[:3, 0] = [65504, -0.0, 2**-24]
    x = net.x(7, 200)
    held, fed = net.run(net.op("MatMul", x, weights), net.op("MatMul", x, net.feed(weights)))
    np.testing.assert_array_equal(held, fed)


@pytest.mark.parametrize("seed", range(12))
def test_a_file_that_is_cut_within_its_weights_is_refused(tmp_path, seed):
    file = layers()[0].SerializeToString()
    path = tmp_path / "model.onnx"
    path.write_bytes(file[: np.random.default_rng(seed).integers(1, len(file))])
    with pytest.raises(rondel.Error, match="truncated"):
        rondel.Session(path)


MEASURE = """
import sys, numpy, rondel
def resident():
    return int(open("/proc/self/smaps_rollup").read().split("Anonymous:")[1].split()[0]) * 1024
before = resident()
session = rondel.Session(sys.argv[1], threads=1)
for steps in (5, 20, 1):
    session.run(None, {"t0": numpy.ones((steps, 1, 512), "float32")})
print(resident() - before)
"""


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's own records take most of the memory")
@pytest.mark.parametrize("external", [False, True])
def test_a_session_holds_its_weights_once(tmp_path, external):
    net = Net()
    y = net.x(5, 1, 512)
    for _ in range(2):
        w, r = (net.random(1, 2048, 512, scale=0.02) for _ in range(2))
        y = net.op("Squeeze", net.op("LSTM", y, w, r, hidden_size=512), np.array([1]))
    path = tmp_path / "model.onnx"
    onnx.save(net.model(y), path, save_as_external_data=external)
    grown = int(subprocess.check_output([sys.executable, "-c", MEASURE, path]))
    assert grown < 1.3 * 4 * 2048 * 512 * 4
