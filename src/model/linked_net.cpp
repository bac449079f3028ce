#include "model/linked_net.h"

#include "onnx/ops/op_table.h"
#include "primitives/loop.h"
#include "primitives/movement.h"

namespace rondel::model {
namespace {

using ops::Flow;
using ops::Port;
using ops::Values;

Dim rows_of(const ops::OpContext& op, int input) {
  if (op.rank(input) == 0)
    fail(ErrorCode::kInvalidInput, "expected a sequence or a history with rows, got a scalar");
  return op.dims(input)[0];
}

}  // namespace

Values LinkedNet::operator()(ops::OpContext& op) const {
  ops::Builder& b = op.b;
  const Flow flow = options.backward ? Flow::kBackward : Flow::kForward;
  const int states = static_cast<int>(histories.size());
  const auto leader =
      std::ranges::find(sequences, true, &SequenceLink::sets_length) - sequences.begin();
  const Dim steps = rows_of(op, states + static_cast<int>(leader));

  std::vector<Port> inputs;
  for (int i = 0; i < states; ++i) {
    if (rows_of(op, i) != histories[i]) {
      fail(ErrorCode::kInvalidInput,
           "expected an initial value with {} rows of history, got shape {}", histories[i],
           to_string(op.shape(i)));
    }
    inputs.push_back({op.input(i), Flow::kState, true});
  }
  // Each row of a window is a sequence of its own, shifted by one.
  for (int input = states; const SequenceLink& link : sequences) {
    const Dim rows = rows_of(op, input);
    const Dim needed = steps + link.offset + link.window.value_or(1) - 1;
    if (link.sets_length ? rows != steps : rows < needed) {
      fail(ErrorCode::kInvalidInput,
           "a link with offset {} and window {} over {} steps needs {} rows, got {}", link.offset,
           link.window.value_or(1), steps.present(), needed.present(), rows.present());
    }
    for (Index first = link.offset; first + steps <= needed; ++first) {
      inputs.push_back({ops::slice(b, op.input(input), 0, first, first + steps), flow});
    }
    ++input;
  }
  const auto& body = op.required<ir::Subgraph>("body");
  for (const ops::ValueId value : op.captures(body)) inputs.push_back({value, Flow::kInvariant});

  const auto lower_body = [&](ops::Builder& inner, const Values& given) {
    auto next = given.begin() + states;
    Values arguments(given.begin(), next);
    for (const SequenceLink& link : sequences) {
      Values rows(next, next + link.window.value_or(1));
      next += std::ssize(rows);
      for (ops::ValueId& row : rows) {
        if (link.window) row = ops::reshape(inner, row, with_axis(inner.dims(row), 0, 1));
      }
      arguments.push_back(link.window ? ops::concat(inner, rows, 0) : rows[0]);
    }
    arguments.push_back(ops::timestep(inner, steps, flow));
    arguments.insert(arguments.end(), next, given.end());
    std::vector<Port> outputs;
    for (const ops::ValueId value : ops::lower_graph(inner, *body.graph, arguments)) {
      outputs.push_back({value, std::ssize(outputs) < states ? Flow::kState : flow});
    }
    return outputs;
  };
  return ops::emit_loop(b, steps, inputs, lower_body, options.max_steps_in_flight);
}

}  // namespace rondel::model
