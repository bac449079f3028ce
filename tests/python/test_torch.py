"""Gradients against PyTorch's, and rondel.torch."""

import gc
import weakref

import numpy as np
import onnxruntime
import pytest

import rondel
from onnx_models import Net, assert_close

torch = pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.mark.parametrize("checkpoints", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    ("cell", "directions"),
    [(cell, directions) for cell in ("lstm", "gru") for directions in (1, 2)]
    + [(cell, 1) for cell in ("scan_lstm", "scan_norm_lstm", "scan_min_gru")],
)
def test_gradients_match(root, monkeypatch, cell, directions, batch, checkpoints):
    monkeypatch.syspath_prepend(root / "bench")
    from gradients import Case, passes

    *_, error = passes(Case(cell, 3, 20, 70, 7, directions, batch), checkpoints=checkpoints)
    assert error < 1e-4


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.front = torch.nn.Conv1d(3, 6, 3, padding=1)
        self.layers = torch.nn.LSTM(6, 10, 2, batch_first=True, bidirectional=True)
        self.norm, self.head = torch.nn.LayerNorm(20), torch.nn.Linear(20, 4)

    def forward(self, x):
        y, (h, _) = self.layers(self.front(x).relu().transpose(1, 2))
        return self.head(self.norm(y)).log_softmax(-1), h


@pytest.mark.filterwarnings("ignore")
def test_an_export_trains_as_its_original_does(tmp_path):
    torch.manual_seed(0)
    original, x = Tagger(), torch.randn(2, 3, 9, requires_grad=True)
    labels = torch.randint(4, (2, 9))
    # Unfolded, so the file has PyTorch's own parameters, which it slices into W, R and B.
    torch.onnx.export(original, (x,), tmp_path / "m.onnx", dynamo=False, do_constant_folding=False)
    module = rondel.torch.Module(tmp_path / "m.onnx")
    saliency = []
    for net in (original, module):
        optimiser = torch.optim.SGD(net.parameters(), 0.2, momentum=0.9)
        for _ in range(4):
            optimiser.zero_grad()
            x.grad = None
            torch.nn.functional.nll_loss(net(x)[0].transpose(1, 2), labels).backward()
            optimiser.step()
        saliency.append(x.grad)
    torch.testing.assert_close(*saliency, atol=1e-5, rtol=1e-4)
    for name, parameter in original.named_parameters():
        torch.testing.assert_close(module.weight(name), parameter, atol=1e-5, rtol=1e-4)
    saved = onnxruntime.InferenceSession(module.session().to_onnx())
    scores, _ = saved.run(None, {module.input_names[0]: x.detach().numpy()})
    assert_close(scores, original(x)[0].detach().numpy())


def scaling_model():
    net = Net()
    x, first, second = net.x(2), net.operand(np.float32([2, 3])), net.operand(np.float32([5, 7]))
    return net.model(net.op("Mul", net.op("Mul", x, first), second)).SerializeToString(), x, first


def test_a_tape_lives_as_long_as_pytorch_keeps_its_graph():
    model, _, first = scaling_model()
    module = rondel.torch.Module(model, [first])
    y = module(torch.ones(2))
    holder = weakref.ref(y.grad_fn.saved_tensors[0])
    y.sum().backward(retain_graph=True)
    y.sum().backward()
    gc.collect()
    assert holder() is None
    assert [p.grad.tolist() for p in module.parameters()] == [[10, 14]]


def test_a_module_with_no_parameters_takes_inputs_by_name():
    model, x, _ = scaling_model()
    module, value = rondel.torch.Module(model, []), torch.ones(2)
    assert module(**{x: value}).tolist() == [10, 21]
    module(value.requires_grad_()).sum().backward()
    assert value.grad.tolist() == [10, 21]
    with pytest.raises(rondel.Error, match="expected each of the inputs"):
        module(value, value)
    with pytest.raises(rondel.Error, match="expected weights among"):
        rondel.torch.Module(model, ["absent"])


def test_adam_leaves_statistics_alone_and_trains_float16():
    net = Net()
    half = net.op("Cast", np.float16([1, 0]), to=1)
    mean, variance = net.operand(np.float32([0, 0])), net.operand(np.float32([0.01, 0.01]))
    y = net.op("BatchNormalization", net.x(3, 2), half, np.float32([0, 0]), mean, variance)
    module = rondel.torch.Module(net.model(y).SerializeToString())
    optimiser, losses = torch.optim.Adam(module.parameters(), 0.02), []
    for _ in range(10):
        optimiser.zero_grad()
        loss = module(torch.ones(3, 2)).square().mean()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    assert module.session().get_weights()[variance].tolist() == np.float32([0.01, 0.01]).tolist()
