#include "onnx/ops/rnn/quantised_lstm.h"

#include "onnx/ops/quantised/quantised.h"
#include "onnx/ops/rnn/cells.h"
#include "primitives/arithmetic.h"
#include "primitives/movement.h"

namespace rondel::ops {

QuantisedLstm::QuantisedLstm(const OpContext& op, Index directions, Index units) {
  Builder& b = op.b;
  if (op.flag("layout")) fail(ErrorCode::kInvalidModel, "this operator has no layout but 0");
  const Index columns = gates_of(CellFamily::kLstm) * units;
  for (const int input : {1, 2}) {
    const int first = 6 + 2 * input;
    const Quantised weights = read_quantised(op, input, first, first + 1);
    const Shape expected{directions, input == 1 ? op.dims(0)[2].pin() : units, columns};
    if (op.shape(input) != expected) {
      fail(ErrorCode::kInvalidInput, "expected {} of shape {}, got {}", input == 1 ? "W" : "R",
           to_string(expected), to_string(op.shape(input)));
    }
    for (const ValueId parameter : {weights.scale, op.input(first + 1)}) {
      const Shape shape = b.shape(parameter);
      if (shape != Shape{directions} && shape != Shape{directions, columns}) {
        fail(ErrorCode::kInvalidInput,
             "expected a scale and a zero point of shape [{0}] or [{0}, {1}], got {2}", directions,
             columns, to_string(shape));
      }
      weight_parameters.push_back(parameter);
    }
  }
  const Quantised x = quantise_dynamically(b, op.input(0));
  x_levels = x.levels;
  x_parameters = {x.scale, x.zero};
}

Values QuantisedLstm::parameters(Builder& b, Index direction) const {
  Values all = x_parameters;
  for (const ValueId parameter : weight_parameters) all.push_back(select(b, parameter, direction));
  return all;
}

Values Cell::quantised_step(Builder& b, ValueId x, const CellWeights& w, const Values& parameters,
                            const Values& states) const {
  const IntegerProduct from_input{{x, parameters[0], parameters[1]},
                                  {w.input, parameters[2], parameters[3]},
                                  kAbsent,
                                  add(b, w.input_bias, w.recurrent_bias)};
  const Quantised recurrent{w.recurrent, parameters[4], parameters[5]};
  if (fused_) {
    const ValueId projected = integer_matmul(b, from_input, false, gates_of(family_));
    return integer_lstm_cell(b, projected, states, recurrent);
  }
  const ValueId from_state = integer_matmul(b, {quantise_dynamically(b, states[0]), recurrent});
  return lstm_step(b, add(b, integer_matmul(b, from_input), from_state), w.peepholes, states[1]);
}

}  // namespace rondel::ops
