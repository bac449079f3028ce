"""Exports small models through both of PyTorch's exporters. Needs torch and onnxscript."""

import io
import sys
from collections.abc import Callable
from typing import Any

import onnx
import torch
from saving import save
from torch import Tensor, nn
from torch._higher_order_ops.scan import scan
from torch._higher_order_ops.while_loop import while_loop
from torch.jit._script import script
from torch.nn import functional

FEATURES, UNITS, WORDS = 3, 4, 7
Inputs = tuple[Tensor, ...]


class Stacked(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(FEATURES, UNITS, 2, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(2 * UNITS, UNITS, 2, batch_first=True)

    def forward(self, x: Tensor) -> Inputs:
        y, (_, c) = self.lstm(x)
        return *self.gru(y), c


class Packed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(FEATURES, UNITS, 2, bidirectional=True, batch_first=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Inputs:
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        y, (h, _) = self.lstm(packed)
        return nn.utils.rnn.pad_packed_sequence(y, True)[0], h


class Words(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, FEATURES)
        self.lstm = nn.LSTM(FEATURES, UNITS, batch_first=True)
        self.head = nn.Linear(UNITS, WORDS)

    def forward(self, words: Tensor) -> Inputs:
        chances = self.head(self.lstm(self.embed(words))[0]).softmax(-1)
        return chances, chances[:, -1].topk(2).indices


class Ocr(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 2, 3, padding=1),
            nn.BatchNorm2d(2),
            nn.ReLU(),
            nn.MaxPool2d((2, 1)),
            nn.Conv2d(2, FEATURES, 3, padding=1),
            nn.InstanceNorm2d(FEATURES),
            nn.GELU(),
        )
        self.gru = nn.GRU(FEATURES, UNITS, bidirectional=True)
        self.head = nn.Linear(2 * UNITS, WORDS)

    def forward(self, image: Tensor) -> Inputs:
        columns = self.features(image).mean(2).permute(2, 0, 1)
        scores = self.head(self.gru(columns)[0]).log_softmax(-1)
        return scores, scores.argmax(-1)


class CellLoop(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(FEATURES, UNITS)
        self.units = UNITS

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        h = c = torch.zeros(x.size(0), self.units)
        rows = []
        for t in range(x.size(1)):
            h, c = self.cell(x[:, t], (h, c))
            rows.append(h)
        return torch.stack(rows, 1), c


class CellScan(CellLoop):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        def step(state: Any, row: Tensor) -> Any:
            h, c = self.cell(row, state)
            return (h, c), h.clone()

        zeros = torch.zeros(x.size(0), self.units)
        (_, c), rows = scan(step, (zeros, zeros.clone()), x.transpose(0, 1))
        return rows.transpose(0, 1), c


class Translator(nn.Module):
    """An encoder, and a greedy decoder with attention that stops at the word 0."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, FEATURES)
        self.encoder = nn.GRU(FEATURES, UNITS, batch_first=True)
        self.gates = nn.Linear(FEATURES + 2 * UNITS, 2 * UNITS)
        self.head = nn.Linear(UNITS, WORDS, bias=False)

    def step(self, word: Tensor, h: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        weights = torch.bmm(memory, h.unsqueeze(2)).softmax(1)
        seen = torch.cat([self.embed(word), (weights * memory).sum(1), h], 1)
        update, candidate = self.gates(seen).chunk(2, 1)
        h = h + update.sigmoid() * ((4 * candidate).tanh() - h)
        return self.head(h).argmax(1), h

    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        memory, last = self.encoder(self.embed(words))
        word, h = words[:, 0], last[0]
        said: list[Tensor] = []
        while len(said) < 2 * words.size(1) and bool((word != 0).all()):
            word, h = self.step(word, h, memory)
            said.append(word)
        return torch.stack(said, 1), h


class WhileTranslator(Translator):
    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        memory, last = self.encoder(self.embed(words))

        def goes_on(t: Tensor, word: Tensor, h: Tensor, said: Tensor) -> Tensor:
            return (t < said.size(1)) & (word != 0).all()

        def step(t: Tensor, word: Tensor, h: Tensor, said: Tensor) -> Inputs:
            word, h = self.step(word, h, memory)
            here = torch.arange(said.size(1)) == t
            return t + 1, word, h, torch.where(here, word.unsqueeze(1), said)

        first = torch.tensor(0), words[:, :1].sum(1), last[0].clone(), torch.zeros_like(words)
        _, _, h, said = while_loop(goes_on, step, first)
        return said, h


class MinGru(nn.Module):
    """The parallel form, in logarithms."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(FEATURES, 2 * UNITS)

    def forward(self, x: Tensor) -> Inputs:
        gate, candidate = self.project(x).chunk(2, -1)
        decay = (-functional.softplus(gate)).cumsum(1)
        added = functional.logsigmoid(gate) + functional.logsigmoid(candidate)
        return (decay.exp() * (added - decay).exp().cumsum(1),)


class Mamba(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(FEATURES, 2 * UNITS)
        self.convolve = nn.Conv1d(UNITS, UNITS, 3, padding=2, groups=UNITS)
        self.select = nn.Linear(UNITS, UNITS + 4)
        self.a = nn.Parameter(-torch.rand(UNITS, 2))

    def prepare(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        u, gate = self.project(x).chunk(2, -1)
        u = functional.silu(self.convolve(u.transpose(1, 2))[:, :, :-2].transpose(1, 2))
        delta, b, c = self.select(u).split([u.size(2), 2, 2], -1)
        delta = functional.softplus(delta)
        decay = torch.einsum("btd,dn->btdn", delta, self.a).exp()
        return decay, torch.einsum("btd,btn,btd->btdn", delta, b, u), c, functional.silu(gate)

    def forward(self, x: Tensor) -> tuple[Tensor]:
        decay, added, c, gate = self.prepare(x)
        h = torch.zeros_like(decay[:, 0])
        y = torch.zeros_like(gate)
        for t in range(x.size(1)):
            h = decay[:, t] * h + added[:, t]
            y[:, t] = torch.einsum("bdn,bn->bd", h, c[:, t])
        return (y * gate,)


class MambaScan(Mamba):
    def forward(self, x: Tensor) -> tuple[Tensor]:
        def step(h: Tensor, rows: Inputs) -> Inputs:
            h = rows[0] * h + rows[1]
            return h, torch.einsum("bdn,bn->bd", h, rows[2])

        *sequences, gate = (t.transpose(0, 1).contiguous() for t in self.prepare(x))
        _, y = scan(step, torch.zeros(x.size(0), UNITS, 2), tuple(sequences))
        return ((y * gate).transpose(0, 1),)


def signal(batch: int, steps: int) -> Inputs:
    return (torch.randn(batch, steps, FEATURES),)


def ragged(batch: int, steps: int) -> Inputs:
    lengths = torch.randint(1, steps, (batch,))
    lengths[-1] = steps
    return *signal(batch, steps), lengths


def text(batch: int, steps: int) -> Inputs:
    return (torch.randint(1, WORDS, (batch, steps)),)


def picture(batch: int, steps: int) -> Inputs:
    return (torch.randn(batch, 1, 4, steps),)


def export(model: nn.Module, how: str, inputs: Inputs) -> onnx.ModelProto:
    # The sample has batch 2 and 5 steps, and no fixed extent is either.
    free = [
        {axis: {2: "batch", 5: "steps"}[n] for axis, n in enumerate(t.shape) if n in (2, 5)}
        for t in inputs
    ]
    if how == "dynamo":
        shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free]
        return torch.onnx.export(model, inputs, dynamic_shapes=shapes, verbose=False).model_proto
    names = [f"input{i}" for i in range(len(inputs))]
    file = io.BytesIO()
    torch.onnx.export(
        script(model) if how == "script" else model,
        inputs,
        file,
        dynamo=False,
        input_names=names,
        dynamic_axes=dict(zip(names, free, strict=True)),
    )
    return onnx.load_from_string(file.getvalue())


# Only the older exporter takes packed sequences, and each has its own way to write a loop.
MODELS: dict[str, tuple[type[nn.Module], Callable[[int, int], Inputs]]] = {
    "trace_stacked": (Stacked, signal),
    "trace_packed": (Packed, ragged),
    "trace_words": (Words, text),
    "trace_ocr": (Ocr, picture),
    "trace_min_gru": (MinGru, signal),
    "script_cell_loop": (CellLoop, signal),
    "script_translator": (Translator, text),
    "script_mamba": (Mamba, signal),
    "dynamo_stacked": (Stacked, signal),
    "dynamo_words": (Words, text),
    "dynamo_ocr": (Ocr, picture),
    "dynamo_min_gru": (MinGru, signal),
    "dynamo_cell_loop": (CellScan, signal),
    "dynamo_translator": (WhileTranslator, text),
    "dynamo_mamba": (MambaScan, signal),
}


def main() -> None:
    for name in sys.argv[1:] or MODELS:
        torch.manual_seed(0)
        kind, make_inputs = MODELS[name]
        model = kind().eval().requires_grad_(False)
        samples = [make_inputs(batch, steps) for batch, steps in [(2, 5), (1, 9), (3, 2)]]
        arrays = [([t.numpy() for t in s], [t.numpy() for t in model(*s)]) for s in samples]
        save(name, export(model, name.split("_")[0], samples[0]), arrays)


if __name__ == "__main__":
    main()
