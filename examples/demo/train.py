"""Trains the demo's model, four stacked LSTM layers, on Morse code that it generates.

    pip install torch onnx
    python examples/demo/train.py

It takes about half an hour on two cores and rewrites morse.onnx beside this file.
"""

from __future__ import annotations

from pathlib import Path

import morse
import numpy as np
import torch

LAYERS, UNITS = 4, 64
BATCH, STEPS, UPDATES = 32, 320, 6000


class Reader(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(1, UNITS, LAYERS)
        self.head = torch.nn.Linear(UNITS, len(morse.CLASSES))
        # PyTorch's small default weights let almost no signal through four layers.
        for name, weight in self.lstm.named_parameters():
            if name.startswith("weight_ih"):
                torch.nn.init.normal_(weight, std=min(1.0, 2.5 / weight.shape[1] ** 0.5))

    def forward(self, signal: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.head(self.lstm(signal)[0])
        return scores


def random_text(rng: np.random.Generator, words: int) -> str:
    letters = list(morse.LETTERS)
    return " ".join("".join(rng.choice(letters, rng.integers(1, 7))) for _ in range(words))


def random_batch(rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    signals, labels = np.zeros((STEPS, BATCH, 1), np.float32), np.zeros((STEPS, BATCH), np.int64)
    for row in range(BATCH):
        speed, noise = rng.uniform(3, 4.5), rng.uniform(0.05, 0.4)
        signal, label = morse.transmit(random_text(rng, 4), rng, speed, noise)
        signals[: len(signal), row, 0], labels[: len(label), row] = signal[:STEPS], label[:STEPS]
    return torch.from_numpy(signals), torch.from_numpy(labels)


def main() -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    rng, reader = np.random.default_rng(0), Reader()
    optimiser = torch.optim.AdamW(reader.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, UPDATES, pct_start=0.1)
    for update in range(UPDATES):
        signal, labels = random_batch(rng)
        loss = torch.nn.functional.cross_entropy(reader(signal).flatten(0, 1), labels.flatten())
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(reader.parameters(), 0.5)
        optimiser.step()
        schedule.step()
        if update % 200 == 0:
            print(f"update {update} of {UPDATES}: loss {loss.item():.4f}", flush=True)

    torch.onnx.export(
        torch.nn.Sequential(reader, torch.nn.Softmax(dim=-1)).eval(),
        (torch.zeros(8, 1, 1),),
        Path(__file__).with_name("morse.onnx"),
        input_names=["signal"],
        output_names=["probabilities"],
        dynamic_axes={name: {0: "steps", 1: "batch"} for name in ("signal", "probabilities")},
        dynamo=False,
    )


if __name__ == "__main__":
    main()
