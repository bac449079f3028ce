"""Fine-tunes the demo's model for a receiver whose level has shifted, and saves it.

    python examples/demo/fine_tune.py tuned.onnx

It needs only NumPy. If ONNX Runtime is installed, it checks the saved file with that.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import morse
import numpy as np
from numpy.typing import NDArray

import rondel

MESSAGE = "RONDEL LEARNS BACKWARDS 73"
SHIFT = 0.6  # The model was trained on levels of 0 and 1.
BATCH, STEPS, RATE = 4, 192, 4e-3
Floats = NDArray[np.float32]


def shifted_batch(rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Signals of [steps, batch, 1], and their classes as one-hot rows."""
    signals, labels = [], []
    for _ in range(BATCH):
        text = " ".join("".join(rng.choice(list(morse.LETTERS), 3)) for _ in range(5))
        signal, label = morse.transmit(text, rng, dot_steps=4, noise=0.2)
        signals.append(signal[:STEPS, None] + SHIFT)
        labels.append(label[:STEPS])
    return np.stack(signals, 1), np.eye(len(morse.CLASSES), dtype=np.float32)[np.stack(labels, 1)]


def cross_entropy(probabilities: Floats, targets: Floats) -> tuple[float, Floats]:
    """The mean loss of a step, and its gradient."""
    safe, count = probabilities + 1e-12, STEPS * BATCH
    return float(-(targets * np.log(safe)).sum() / count), (-targets / safe / count).astype(
        np.float32
    )


def fine_tune(session: rondel.Session, updates: int, rng: np.random.Generator) -> None:
    """Adam, on every weight, at a falling rate."""
    weights = session.get_weights()
    means = {name: np.zeros_like(weight) for name, weight in weights.items()}
    squares = {name: np.zeros_like(weight) for name, weight in weights.items()}
    for update in range(1, updates + 1):
        signal, targets = shifted_batch(rng)
        tape = session.record({"signal": signal})
        _, slope = cross_entropy(tape.outputs["probabilities"], targets)
        rate = RATE * (1 - update / (updates + 1)) * (1 - 0.99**update) ** 0.5 / (1 - 0.9**update)
        for name, gradient in tape.gradients({"probabilities": slope}).items():
            means[name] += 0.1 * (gradient - means[name])
            squares[name] += 0.01 * (gradient**2 - squares[name])
            weights[name] -= rate * means[name] / (np.sqrt(squares[name]) + 1e-8)
        session.set_weights(weights)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--updates", type=int, default=400)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    session = rondel.Session(Path(__file__).with_name("morse.onnx"))
    held_out, targets = shifted_batch(rng)
    message = morse.transmit(MESSAGE, rng, dot_steps=4, noise=0.2)[0].reshape(-1, 1, 1) + SHIFT

    def report(when: str) -> None:
        loss, _ = cross_entropy(session.run(None, {"signal": held_out})[0], targets)
        text = morse.read(session.run(None, {"signal": message})[0][:, 0])
        print(f"{when:8}loss {loss:.3f}, reads {text!r}")

    report("before")
    fine_tune(session, args.updates, rng)
    report("after")
    session.save(args.output)
    try:
        import onnxruntime
    except ImportError:
        print(f"saved   {args.output}")
        return
    feeds = {"signal": message}
    (theirs,) = onnxruntime.InferenceSession(args.output).run(None, feeds)
    difference = np.abs(theirs - session.run(None, feeds)[0]).max()
    print(f"saved   {args.output}, on which ONNX Runtime differs by {difference:.1e}")


if __name__ == "__main__":
    main()
