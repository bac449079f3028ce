"""Files that ONNX Runtime's optimiser wrote, and its own operators one by one."""

import numpy as np
import onnxruntime
import pytest

import rondel
from onnx_models import Net

LEVELS = onnxruntime.GraphOptimizationLevel


def optimise(source, target, level=LEVELS.ORT_ENABLE_EXTENDED):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.graph_optimization_level = str(target), level
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    onnxruntime.InferenceSession(source, options)
    return target


def check(op_type, *operands, outputs=1, **attributes):
    """A shape stands for random numbers that are fed."""
    net = Net()
    given = [net.x(*value) if isinstance(value, tuple) else value for value in operands]
    attributes.setdefault("domain", "com.microsoft")
    net.check(*net.op(op_type, *given, outputs=outputs, **attributes))


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name", ["beatnet", "dfn3_erb_dec", "fastenhancer_b", "silero_vad", "turbofan_rul"]
)
def test_an_optimised_public_model_gives_its_outputs(shared_models, tmp_path, name):
    path = optimise(shared_models / name / "model.onnx", tmp_path / "m.onnx")
    assert b"Fused" in path.read_bytes()
    session, expected = rondel.Session(path), np.load(shared_models / name / "expected.npz")
    outputs = session.run(list(expected), dict(np.load(shared_models / name / "inputs.npz")))
    for got, wanted in zip(outputs, expected.values(), strict=True):
        assert np.abs(got - wanted).max() <= 1e-4 * np.abs(wanted).max()


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("LeakyRelu", [0.3]),
        ("Clip", [-1, 2]),
        ("HardSigmoid", [2, 0.1]),
    ],
)
def test_fused_conv(activation, parameters):
    given = {"activation_params": list(map(float, parameters))} if parameters else {}
    operands = (1, 2, 5, 4), (3, 2, 3, 3), (3,), (1, 3, 5, 4)
    check("FusedConv", *operands, activation=activation, pads=[1] * 4, **given)


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu", "transB": 1},
        {"activation": "LeakyRelu", "activation_alpha": 0.2, "alpha": 0.5, "beta": 2.0},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.1},
        {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 0.7, "transA": 1},
    ],
)
def test_fused_gemm(attributes):
    check("FusedGemm", (3, 3), (3, 3), (3,), **attributes)


@pytest.mark.parametrize("seed", range(16))
def test_fused_matmul(seed):
    names = "transA", "transB", "transBatchA", "transBatchB"
    flags = {name: seed >> bit & 1 for bit, name in enumerate(names)}
    check("FusedMatMul", (2, 2, 2, 2), (2, 2, 2, 2), alpha=0.5, **flags)


def test_the_forms_of_gelu():
    check("Gelu", (3, 5))
    check("BiasGelu", (3, 5), (5,))
    check("FastGelu", (3, 5))
    check("FastGelu", (3, 5), (5,))
    check("QuickGelu", (3, 5), alpha=1.0)
    check("QuickGelu", (3, 5))


def test_the_forms_of_layer_normalization():
    check("SkipLayerNormalization", (2, 3, 8), (2, 3, 8), (8,))
    check("SkipSimplifiedLayerNormalization", (2, 3, 8), (2, 3, 8), (8,), (8,), epsilon=0.1)
    check("SimplifiedLayerNormalization", (2, 3, 8), (8,), domain="", outputs=2)
    net = Net()
    operands = net.x(2, 3, 8), net.x(1, 3, 8), net.random(8), net.random(8), net.random(8)
    y, _, _, total = net.op("SkipLayerNormalization", *operands, outputs=4, domain="com.microsoft")
    net.check(y, total)


@pytest.mark.parametrize("mask", [None, [3, 2], [[1, 1, 0], [1, 0, 1]], [np.tri(3), np.eye(3)]])
def test_attention(mask):
    mask = None if mask is None else np.int32(mask)
    small = np.float32(np.arange(72).reshape(4, 18) % 7 - 3) / 8
    check("Attention", (2, 3, 4), small, (18,), mask, num_heads=2)
    check("Attention", (2, 3, 4), small, (18,), mask, num_heads=2, qkv_hidden_sizes=[4, 4, 10])
    check("MultiHeadAttention", (2, 3, 4), (2, 3, 4), (2, 3, 6), (14,), mask, num_heads=2)


def test_causal_attention_and_embeddings():
    check("Attention", (2, 3, 4), (4, 12), (12,), num_heads=2, unidirectional=1, scale=0.1)
    words, mask = np.int32([[3, 0, 4], [1, 1, 2]]), np.int32([[1, 1, 1], [1, 0, 0]])
    tables = [
        Net(seed).random(*shape) for seed, shape in enumerate([(5, 8), (4, 8), (2, 8), [8], [8]])
    ]
    check("EmbedLayerNormalization", words, words % 2, *tables, mask, outputs=2)


def test_an_ort_file_is_refused_with_the_way_out(morse_model, tmp_path):
    with pytest.raises(rondel.Error, match=r"\.ort format\. Use the \.onnx file"):
        rondel.Session(optimise(morse_model, tmp_path / "m.ort"))


def test_a_file_for_one_processor_is_refused_with_the_way_out():
    net = Net()
    y = net.op("ReorderInput", net.x(1, 8, 2, 2), domain="com.microsoft.nchwc")
    with pytest.raises(rondel.Error, match="ORT_ENABLE_EXTENDED"):
        net.run(y)
