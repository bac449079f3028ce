// Operators that hold subgraphs.
#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "onnx/ops/op_table.h"
#include "onnx/ops/rnn/scanned_cell.h"
#include "primitives/loop.h"
#include "primitives/movement.h"
#include "primitives/sequence.h"

namespace rondel::ops {
namespace {

using ir::Subgraph;

// One branch, as a graph whose inputs are what both branches capture. Those are put in `sources`.
ir::Graph lower_branch(OpContext& op, const Subgraph& branch, const Values& captures, Index first,
                       Values& sources, std::vector<Form>& forms) {
  Builder inner = op.b.inner();
  sources.clear();
  const Values all = bring_inside(op.b, captures, inner, sources);
  const Values own(all.begin() + first, all.begin() + first + std::ssize(branch.captures));
  Bundle<ValueId> results = bundle(inner, lower_graph(inner, *branch.graph, own));
  forms = std::move(results.forms);
  inner.graph().outputs = std::move(results.parts);
  return std::move(inner.graph());
}

SymbolicTypes output_types(const ir::Graph& graph) {
  SymbolicTypes types;
  for (const ValueId output : graph.outputs) types.push_back(graph.symbolic_type(output));
  return types;
}

// Compiles both branches and leaves the choice to each run.
Values emit_branches(OpContext& op, const Subgraph& if_true, const Subgraph& if_false) {
  Values captures = op.captures(if_true);
  for (const ValueId value : op.captures(if_false)) captures.push_back(value);
  Values sources;
  std::array<std::vector<Form>, 2> forms;
  auto branches = std::make_shared<ir::Branches>();
  branches->if_true = lower_branch(op, if_true, captures, 0, sources, forms[0]);
  branches->if_false =
      lower_branch(op, if_false, captures, std::ssize(if_true.captures), sources, forms[1]);
  const SymbolicTypes types = output_types(branches->if_true);
  if (forms[0] != forms[1] || types != output_types(branches->if_false)) {
    fail(ErrorCode::kUnsupported,
         "inside the body of a Scan or a step net, both branches must give the same shapes");
  }
  sources.insert(sources.begin(), op.input(0));
  return unbundle(op.b, {forms[0], op.b.emit(std::move(branches), std::move(sources), types)});
}

// A plan is normally made for the branch that is taken, which puts that branch in line. Asking for
// the condition computes it twice, though, so one that depends on the signal stays in the plan.
Values lower_if(OpContext& op) {
  Builder& b = op.b;
  const ValueId condition = op.input(0);
  if (b.dtype(condition) != DType::kBool || b.type(condition).elements() != 1) {
    fail(ErrorCode::kInvalidInput, "expected one bool as the condition, got {}",
         to_string(b.type(condition)));
  }
  const auto& if_true = op.required<Subgraph>("then_branch");
  const auto& if_false = op.required<Subgraph>("else_branch");
  if (!b.is_known(condition) && (!b.can_ask() || b.depends_on_floats(condition))) {
    try {
      return emit_branches(op, if_true, if_false);
    } catch (const Error&) {
      // The shapes differ, or the branch that will not be taken does not suit these inputs.
      if (!b.can_ask()) throw;
    }
  }
  const Subgraph& taken = b.known(condition).bytes()[0] != std::byte{0} ? if_true : if_false;
  return lower_graph(b, *taken.graph, op.captures(taken));
}

Shape per_sequence(const OpContext& op, std::string_view name, Index count) {
  auto list = op.get<Shape>(name, Shape(count, 0));
  if (std::ssize(list) != count) {
    fail(ErrorCode::kInvalidModel, "expected {} values in {}, got {}", count, name,
         to_string(list));
  }
  return list;
}

Flow flow_of(Index direction) {
  if (direction != 0 && direction != 1) {
    fail(ErrorCode::kInvalidModel, "a direction must be 0 or 1, got {}", direction);
  }
  return direction == 0 ? Flow::kForward : Flow::kBackward;
}

// `operands` are the states, then the sequences.
Values scan(OpContext& op, const Values& operands) {
  Builder& b = op.b;
  const auto& body = op.required<Subgraph>("body");
  const auto sequences = op.required<Index>("num_scan_inputs");
  if (sequences < 1 || sequences > std::ssize(operands) ||
      std::ssize(operands) - sequences > std::ssize(body.graph->outputs)) {
    fail(ErrorCode::kInvalidModel, "num_scan_inputs {} does not fit {} inputs and {} body outputs",
         sequences, operands.size(), body.graph->outputs.size());
  }
  const Index states = std::ssize(operands) - sequences;
  const Index collected = std::ssize(body.graph->outputs) - states;
  const Shape input_axes = per_sequence(op, "scan_input_axes", sequences);
  const Shape input_directions =
      per_sequence(op, op.opset() < 9 ? "directions" : "scan_input_directions", sequences);
  const Shape output_axes = per_sequence(op, "scan_output_axes", collected);
  const Shape output_directions = per_sequence(op, "scan_output_directions", collected);

  std::vector<Port> inputs;
  for (Index i = 0; i < states; ++i) inputs.push_back({operands[i], Flow::kState});
  Dim steps;
  for (Index i = 0; i < sequences; ++i) {
    const ValueId given = operands[states + i];
    const ValueId sequence = move_axis(b, given, normal_axis(input_axes[i], b.rank(given)), 0);
    if (i == 0) steps = b.dims(sequence)[0];
    if (b.dims(sequence)[0] != steps) {
      fail(ErrorCode::kInvalidInput, "expected sequences of one length, got {} and {}",
           steps.present(), b.shape(sequence)[0]);
    }
    inputs.push_back({sequence, flow_of(input_directions[i])});
  }
  std::vector<Flow> output_flows(collected);
  std::ranges::transform(output_directions, output_flows.begin(), flow_of);
  const std::optional<Values> cell =
      lower_scanned_cell(b, *body.graph, inputs, op.captures(body), output_flows);
  const Bundle<ValueId> captures = bundle(b, op.captures(body));
  for (const ValueId value : captures.parts) inputs.push_back({value, Flow::kInvariant});

  const auto step = [&](Builder& inner, const Values& given) {
    const auto captured = given.begin() + std::ssize(operands);
    Values arguments(given.begin(), captured);
    for (const ValueId value : unbundle(inner, {captures.forms, {captured, given.end()}}))
      arguments.push_back(value);
    std::vector<Port> outputs;
    for (const ValueId value : lower_graph(inner, *body.graph, arguments)) {
      if (inner.sequence_of(value) != nullptr)
        fail(ErrorCode::kInvalidModel, "expected tensors from the body, got a sequence");
      const Index i = std::ssize(outputs) - states;
      outputs.push_back({value, i < 0 ? Flow::kState : output_flows[i]});
    }
    return outputs;
  };
  Values results = cell ? *cell : emit_loop(b, steps, inputs, step);
  for (Index i = 0; i < collected; ++i) {
    ValueId& sequence = results[states + i];
    sequence = move_axis(b, sequence, 0, normal_axis(output_axes[i], b.rank(sequence)));
  }
  return results;
}

// In opset 8 every operand has a batch axis in front, whose rows are scanned apart.
Values scan_each_row(OpContext& op) {
  constexpr Index kMaxRows = 4096;
  Builder& b = op.b;
  const Index rows = op.shape(1)[normal_axis(0, op.rank(1))];
  if (op.has(0) || rows < 1 || rows > kMaxRows) {
    fail(ErrorCode::kUnsupported, "opset 8 is supported for 1 to {} rows, without sequence_lens",
         kMaxRows);
  }
  std::vector<Values> by_output;
  for (Index row = 0; row < rows; ++row) {
    Values operands;
    for (int i = 1; i < op.input_count(); ++i) {
      if (op.rank(i) == 0 || op.shape(i)[0] != rows) {
        fail(ErrorCode::kInvalidInput, "expected {} rows, got shape {}", rows,
             to_string(op.shape(i)));
      }
      operands.push_back(select(b, op.input(i), row));
    }
    const Values results = scan(op, operands);
    by_output.resize(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      by_output[i].push_back(reshape(b, results[i], with_axis(b.shape(results[i]), 0, 1)));
    }
  }
  Values results;
  for (const Values& parts : by_output) results.push_back(concat(b, parts, 0));
  return results;
}

Values lower_scan(OpContext& op) {
  for (int i = 0; i < op.input_count(); ++i) {
    if (op.has(i) && op.b.sequence_of(op.input(i)) != nullptr)
      fail(ErrorCode::kInvalidModel, "expected a tensor for input {}, got a sequence", i);
  }
  return op.opset() < 9 ? scan_each_row(op) : scan(op, op.inputs());
}

constexpr std::array kControlRows{
    on_sequences({"If", 1, lower_if, "else_branch then_branch",
                  "In the body of a Scan: branches that give different shapes"}),
    on_sequences({"Scan", kAnyNumber, lower_scan,
                  "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
                  "scan_output_directions",
                  "In opset 8: `sequence_lens`, or over 4,096 rows. In the body: a shape that "
                  "depends on run-time values"})};

}  // namespace

std::span<const OpDef> control_operators() { return kControlRows; }

}  // namespace rondel::ops
