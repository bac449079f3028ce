"""Prints docs/operators.md, from the table of operators in the rondel module that is installed."""
# ruff: noqa: E501 (the rows of a Markdown table cannot be broken)

import rondel

INTRODUCTION = """\
# Operators

<!-- Made by scripts/operators_page.py, from the table in src/onnx/ops. -->

rondel has these {count} operators, in opsets 7 to 29. Each takes those of the element types in
[Models](models.md#element-types) that ONNX allows it. The attributes are those of its newest form.

| Operator | Attributes | Not supported |
|---|---|---|"""

CONFORMANCE = """
## ONNX's own tests

`rondel.backend` is ONNX's standard backend interface, for `onnx.backend.test`. It needs the `onnx`
package. Every node case that uses only these operators and types passes at its own tolerance, except:

| Cases | Why | Checked against instead |
|---|---|---|
| Those of Bernoulli, and four of Dropout in training mode | They hold the draws of NumPy's generator | Types and shapes; other tests check the distributions |
| Twelve `_expanded` ones of LogSoftmax | Their graph rounds 1 + 3e-8 to 1, in ONNX's reference too | That reference |
| Two of the inverse DFT | They hold float32 noise of 2e-7 where the answer is 0 | NumPy in float64 |
| One of AveragePool, with `ceil_mode` and `count_include_pad` | It counts cells past the padding, as PyTorch and ONNX Runtime do not | ONNX Runtime |
| One of Attention, expanded, in float16 | It rounds between its nodes | NumPy in float32 |"""


def main() -> None:
    rows = rondel.operator_table()
    print(INTRODUCTION.format(count=len(rows)))
    for row in rows:
        print(f"| {row.name} | {', '.join(row.attributes)} | {row.lacks} |")
    print(CONFORMANCE)


if __name__ == "__main__":
    main()
