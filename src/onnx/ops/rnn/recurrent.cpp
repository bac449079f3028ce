// RNN, GRU and LSTM: a step net for each direction, around the cell.
#include <array>

#include "onnx/ops/op_table.h"
#include "onnx/ops/rnn/cells.h"
#include "onnx/ops/rnn/quantised_lstm.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/loop.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

// A node's operands, checked, with time and direction on the first axes.
struct Layer {
  Dim steps;
  Dim batch;
  Index units = 0;
  ValueId x = kAbsent;
  ValueId input_weights = kAbsent;
  ValueId recurrent_weights = kAbsent;
  ValueId bias = kAbsent;
  ValueId peepholes = kAbsent;  // May stay absent, as may lengths.
  ValueId lengths = kAbsent;    // Int64 of [batch, 1].
  Values initial;
  std::optional<QuantisedLstm> quantised;
};

std::vector<Flow> read_directions(const OpContext& op) {
  const auto name = op.get<std::string>("direction", "forward");
  if (name == "forward") return {Flow::kForward};
  if (name == "reverse") return {Flow::kBackward};
  if (name == "bidirectional") return {Flow::kForward, Flow::kBackward};
  fail(ErrorCode::kInvalidModel, "direction must be forward, reverse or bidirectional, got {}",
       quote(name));
}

bool is_batch_first(const OpContext& op) {
  const auto layout = op.get<Index>("layout", 0);
  if (layout != 0 && layout != 1)
    fail(ErrorCode::kInvalidModel, "layout must be 0 or 1, got {}", layout);
  return layout == 1;
}

// Absent where every row is known to be whole.
ValueId read_lengths(OpContext& op, const Dim& steps, const Dim& batch) {
  if (!op.has(4)) return kAbsent;
  const SymbolicType expected{DType::kInt32, {batch}};
  if (const SymbolicType given = op.b.symbolic_type(op.input(4)); given != expected) {
    fail(ErrorCode::kInvalidInput, "expected sequence_lens of {}, got {}", to_string(expected),
         to_string(given));
  }
  if (const auto fill = op.b.fill_of(op.input(4)); batch.is(0) || (fill && *fill == steps))
    return kAbsent;
  const auto compile = [](const Signature& node, const Target& /*target*/) {
    return Kernel{.run = each_step([rows = node.in(0).elements()](const Call& call, Index step) {
                    const Index longest = *call.in<Index>(1, step);
                    for (Index row = 0; row < rows; ++row) {
                      const Index length = call.out<Index>(0, step)[row] =
                          call.in<std::int32_t>(0, step)[row];
                      if (length < 0 || length > longest)
                        fail(ErrorCode::kInvalidInput,
                             "expected sequence_lens from 0 to {}, got {}", longest, length);
                    }
                  })};
  };
  return op.b.emit(OpaquePrimitive(compile), {op.input(4), op.b.integer(steps)},
                   {DType::kInt64, {batch, 1}});
}

Layer read_layer(OpContext& op, CellFamily family, Index directions, bool is_quantised) {
  Builder& b = op.b;
  if (op.rank(0) != 3 || op.rank(2) != 3) {
    fail(ErrorCode::kInvalidInput, "expected X and R with three axes, got shapes {} and {}",
         to_string(op.shape(0)), to_string(op.shape(2)));
  }
  const Index depth_axis = is_quantised ? 1 : 2;
  const auto units = op.get<Index>("hidden_size", op.shape(2)[depth_axis]);
  if (units <= 0 || units != op.shape(2)[depth_axis]) {
    fail(ErrorCode::kInvalidModel, "hidden_size must be positive and match R of shape {}, got {}",
         to_string(op.shape(2)), units);
  }
  const bool batch_first = is_batch_first(op);
  const auto time_first = [&](ValueId value) {
    return batch_first ? move_axis(b, value, 1, 0) : value;
  };
  const Index rows = gates_of(family) * units;
  Layer layer;
  layer.units = units;
  layer.x = time_first(op.floats(0));
  layer.steps = b.dims(layer.x)[0];
  layer.batch = b.dims(layer.x)[1];
  if (op.rank(1) == 3 && op.shape(1)[depth_axis] != op.dims(0)[2]) {
    fail(ErrorCode::kInvalidInput, "expected X with {} features, got shape {}",
         op.shape(1)[depth_axis], to_string(op.shape(0)));
  }
  if (is_quantised) layer.quantised.emplace(op, directions, units);
  layer.input_weights =
      is_quantised ? op.input(1) : op.floats(1, "W", {directions, rows, op.dims(0)[2]});
  layer.recurrent_weights =
      is_quantised ? op.input(2) : op.floats(2, "R", {directions, rows, units});
  layer.bias = op.has(3) ? op.floats(3, "B", {directions, 2 * rows})
                         : zeros(b, b.dtype(layer.x), {directions, 2 * rows});
  layer.lengths = read_lengths(op, layer.steps, layer.batch);
  if (op.has(7)) layer.peepholes = op.floats(7, "P", {directions, 3 * units});
  const Dims state{directions, layer.batch, units};
  const Dims given = batch_first ? Dims{layer.batch, directions, units} : state;
  for (int i = 0; i < (family == CellFamily::kLstm ? 2 : 1); ++i) {
    layer.initial.push_back(
        op.has(5 + i) ? time_first(op.floats(5 + i, i == 0 ? "initial_h" : "initial_c", given))
                      : zeros(b, b.dtype(layer.x), state));
  }
  return layer;
}

// Returns Y of [steps, batch, units], then the final states of [batch, units].
Values run_direction(Builder& b, const Layer& layer, const Cell& cell, Index direction, Flow flow) {
  const auto own = [&](ValueId all) {
    return all == kAbsent ? kAbsent : select(b, all, direction);
  };
  const ValueId biases = reshape(b, own(layer.bias), {2, b.shape(layer.bias)[1] / 2});
  std::vector<Port> inputs{{layer.quantised ? layer.quantised->x_levels : layer.x, flow}};
  for (const ValueId value :
       {own(layer.input_weights), own(layer.recurrent_weights), select(b, biases, 0),
        select(b, biases, 1), own(layer.peepholes), layer.lengths}) {
    inputs.push_back({value, Flow::kInvariant});
  }
  const Index padding = cell.state_width(b) - layer.units;
  for (const ValueId initial : layer.initial) {
    Values parts{own(initial)};
    if (padding > 0) parts.push_back(zeros(b, b.dtype(layer.x), {layer.batch, padding}));
    inputs.push_back({concat(b, parts, 1), Flow::kState});
  }
  for (const ValueId value : layer.quantised ? layer.quantised->parameters(b, direction) : Values{})
    inputs.push_back({value, Flow::kInvariant});
  const Range real_units{0, layer.units};

  Values results = emit_loop(b, layer.steps, inputs, [&](Builder& body, const Values& in) {
    const ValueId lengths = in[6];
    const Values states(in.begin() + 7, in.begin() + 7 + std::ssize(layer.initial));
    // Past its length a row gives zeros and keeps its state, and the products skip it.
    const ValueId live =
        lengths == kAbsent ? kAbsent : less(body, timestep(body, layer.steps, flow), lengths);
    body.origin.mask = live;
    // Padding may hold anything, and must not reach the weights' gradients.
    const ValueId x = live != kAbsent && b.target().for_gradients
                          ? where(body, live, in[0], like(body, in[0], 0))
                          : in[0];
    const CellWeights weights{in[1], in[2], in[3], in[4], in[5]};
    Values next = layer.quantised
                      ? cell.quantised_step(body, x, weights, {in.begin() + 9, in.end()}, states)
                      : cell.step(body, x, weights, states);
    body.origin.mask = kAbsent;
    ValueId y = slice(body, next[0], 1, real_units);
    if (live != kAbsent) y = where(body, live, y, like(body, y, 0));
    const bool is_kept = live == kAbsent || (cell.keeps_masked_rows(body) && !layer.quantised);
    for (std::size_t i = 0; i < next.size() && !is_kept; ++i)
      next[i] = where(body, live, next[i], states[i]);
    std::vector<Port> outputs{{y, flow}};
    for (const ValueId state : next) outputs.push_back({state, Flow::kState});
    return outputs;
  });
  for (std::size_t i = 1; i < results.size(); ++i) results[i] = slice(b, results[i], 1, real_units);
  return results;
}

template <CellFamily kFamily, bool kIsQuantised = false>
Values lower_recurrent(OpContext& op) {
  Builder& b = op.b;
  const std::vector<Flow> flows = read_directions(op);
  const Index directions = std::ssize(flows);
  const Layer layer = read_layer(op, kFamily, directions, kIsQuantised);
  std::vector<Values> by_direction;
  for (Index d = 0; d < directions; ++d) {
    by_direction.push_back(
        run_direction(b, layer, Cell(op, kFamily, layer.units, d, directions), d, flows[d]));
  }
  Values results;
  for (std::size_t output = 0; output < by_direction[0].size(); ++output) {
    const Index axis = output == 0 ? 1 : 0;  // Where the directions go. The batch follows.
    Values parts;
    for (const Values& own : by_direction) {
      parts.push_back(reshape(b, own[output], with_axis(b.dims(own[output]), axis, 1)));
    }
    const ValueId whole = concat(b, parts, axis);
    results.push_back(is_batch_first(op) ? move_axis(b, whole, axis + 1, 0) : whole);
  }
  return results;
}

constexpr std::array kRecurrentRows{
    OpDef{"GRU", 6, lower_recurrent<CellFamily::kGru>,
          "activation_alpha activation_beta activations clip direction hidden_size layout "
          "linear_before_reset"},
    OpDef{"LSTM", 8, lower_recurrent<CellFamily::kLstm>,
          "activation_alpha activation_beta activations clip direction hidden_size input_forget "
          "layout"},
    OpDef{"RNN", 6, lower_recurrent<CellFamily::kRnn>,
          "activation_alpha activation_beta activations clip direction hidden_size layout"},
    OpDef{"com.microsoft.DynamicQuantizeLSTM", 12, lower_recurrent<CellFamily::kLstm, true>,
          "activation_alpha activation_beta activations clip direction hidden_size input_forget"}};

}  // namespace

std::span<const OpDef> recurrent_operators() { return kRecurrentRows; }

}  // namespace rondel::ops
