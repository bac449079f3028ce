"""Morse code as the demo's model hears it: a keyed level, buried in noise, one value a step."""

from __future__ import annotations

from itertools import groupby

import numpy as np
from numpy.typing import NDArray

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
PATTERNS = """
    .- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - ..- ...- .--
    -..- -.-- --.. ----- .---- ..--- ...-- ....- ..... -.... --... ---.. ----.
"""
CODE = dict(zip(LETTERS, PATTERNS.split(), strict=True))
# The model's classes. Class 0 means "nothing to say at this step".
CLASSES = "_ " + LETTERS


def transmit(
    text: str, rng: np.random.Generator, dot_steps: float, noise: float
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The received signal for `text`, and the class that the model should give at each step.

    A letter is due once the silence after it is too long to be a pause within it.
    """
    levels: list[float] = []
    labels: list[int] = []

    def hold(level: float, dots: float, label: str = "_") -> None:
        steps = max(1, round(dots * dot_steps * rng.uniform(0.9, 1.1)))  # An unsteady hand.
        levels.extend([level] * steps)
        labels.extend([CLASSES.index(label)] * steps)

    hold(0, 3)
    for word in text.split():
        for letter in word:
            for sign in CODE[letter]:
                hold(1, 1 if sign == "." else 3)
                hold(0, 1)
            hold(0, 1)
            hold(0, 1, letter)
        hold(0, 2)
        hold(0, 1, " ")
        hold(0, 1)
    signal = np.array(levels) + rng.normal(0, noise, len(levels))
    return signal.astype(np.float32), np.array(labels, dtype=np.int64)


def read(probabilities: NDArray[np.float32]) -> str:
    """The text in the model's output, [steps, classes]: one character for each burst."""
    speaking = probabilities[:, 0] < 0.5
    bursts = [list(steps) for on, steps in groupby(range(len(speaking)), speaking.item) if on]
    text = "".join(CLASSES[1 + probabilities[steps, 1:].sum(axis=0).argmax()] for steps in bursts)
    return text.strip()
