"""Exports small Keras models. Needs tensorflow and tf2onnx."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
from keras import layers
from saving import save

FEATURES, UNITS, WORDS = 3, 4, 7


def signal() -> Any:
    return keras.Input((None, FEATURES))


def text() -> Any:
    return keras.Input((None,), dtype="int32")


def stacked() -> Any:
    x = signal()
    y = layers.Bidirectional(layers.LSTM(UNITS, return_sequences=True))(x)
    y = layers.GRU(UNITS, return_sequences=True)(y)
    return keras.Model(x, layers.SimpleRNN(UNITS, return_sequences=True, return_state=True)(y))


def masked() -> Any:
    """Keras has masks where PyTorch has packed sequences."""
    x = text()
    y = layers.Embedding(WORDS, FEATURES, mask_zero=True)(x)
    y = layers.Bidirectional(layers.LSTM(UNITS, return_sequences=True))(y)
    return keras.Model(x, [y, layers.GRU(UNITS)(y)])


def words() -> Any:
    x = text()
    y = layers.LSTM(UNITS)(layers.Embedding(WORDS, FEATURES)(x))
    return keras.Model(x, layers.Dense(WORDS, activation="softmax")(y))


def ocr() -> Any:
    x = keras.Input((None, 4, 1))
    y = layers.Conv2D(2, 3, padding="same", activation="relu")(x)
    y = layers.MaxPooling2D((1, 2))(layers.BatchNormalization()(y))
    y = layers.Bidirectional(layers.GRU(UNITS, return_sequences=True))(layers.Reshape((-1, 4))(y))
    return keras.Model(x, layers.Dense(WORDS, activation="log_softmax")(y))


def cell_loop() -> Any:
    x = signal()
    cells = [layers.LSTMCell(UNITS), layers.GRUCell(UNITS, reset_after=False)]
    return keras.Model(x, layers.RNN(cells, return_sequences=True)(x))


def translator() -> Any:
    source, target = signal(), signal()
    memory, *state = layers.LSTM(UNITS, return_sequences=True, return_state=True)(source)
    y = layers.LSTM(UNITS, return_sequences=True)(target, initial_state=state)
    y = layers.Concatenate()([y, layers.AdditiveAttention()([y, memory])])
    return keras.Model([source, target], layers.Dense(WORDS)(layers.LayerNormalization()(y)))


class MinGruCell(layers.Layer):
    state_size = UNITS

    def build(self, shape: Any) -> None:
        self.kernel = self.add_weight((shape[-1], 2 * UNITS))

    def call(self, x: Any, states: Any) -> Any:
        gate, candidate = keras.ops.split(x @ self.kernel, 2, -1)
        h = states[0] + keras.ops.sigmoid(gate) * (candidate - states[0])
        return h, [h]


def min_gru() -> Any:
    x = signal()
    return keras.Model(x, layers.RNN(MinGruCell(), return_sequences=True)(x))


def sample(declared: Any, batch: int, steps: int, rng: np.random.Generator) -> Any:
    shape = (batch, steps, *declared.shape[2:])
    if declared.dtype != "int32":
        return rng.standard_normal(shape, np.float32)
    lengths = rng.integers(1, steps + 1, (batch, 1))
    return (rng.integers(1, WORDS, shape) * (np.arange(steps) < lengths)).astype(np.int32)


MODELS: dict[str, Callable[[], Any]] = {
    f"keras_{make.__name__}": make
    for make in [stacked, masked, words, ocr, cell_loop, translator, min_gru]
}


def main() -> None:
    for name in sys.argv[1:] or MODELS:
        keras.utils.set_random_seed(0)
        rng = np.random.default_rng(0)
        model = MODELS[name]()
        samples = []
        for batch, steps in [(2, 5), (1, 9), (3, 2)]:
            inputs = [sample(declared, batch, steps, rng) for declared in model.inputs]
            outputs = keras.tree.flatten(model(inputs if len(inputs) > 1 else inputs[0]))
            samples.append((inputs, [np.asarray(output) for output in outputs]))
        with tempfile.TemporaryDirectory() as folder:
            model.export(Path(folder) / "model.onnx", format="onnx", verbose=False)
            save(name, onnx.load(Path(folder) / "model.onnx"), samples)


if __name__ == "__main__":
    main()
