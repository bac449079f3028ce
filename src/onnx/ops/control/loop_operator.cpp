// Loop: reads the node, and tries a step net before it settles for a pass at a time.
#include <array>
#include <limits>

#include "onnx/ops/control/appending.h"
#include "onnx/ops/control/loop_spec.h"
#include "onnx/ops/op_table.h"
#include "primitives/movement.h"
#include "primitives/sequence.h"

namespace rondel::ops {
namespace {

ValueId loop_scalar(Builder& b, ValueId value, DType dtype, std::string_view role) {
  if (b.dtype(value) != dtype || b.type(value).elements() != 1) {
    fail(ErrorCode::kInvalidInput, "expected one {} as {}, got {}", name_of(dtype), role,
         to_string(b.type(value)));
  }
  return reshape(b, value, {});
}

// Gives a sequence runs that depend only on its items' shapes, so that it can be a state.
ValueId with_regular_runs(Builder& b, ValueId value) {
  constexpr Index kMaxApart = 64;  // Enough for a state for each layer.
  if (b.sequence_of(value) == nullptr) return value;
  const Sequence sequence = *b.sequence_of(value);
  return b.sequence(item_count(b, sequence) <= kMaxApart ? with_runs_split(b, sequence)
                                                         : with_runs_joined(b, sequence));
}

// The body as a LowerPass. A sequence that it only appends to is collected like a scan output, and
// all that is carried of it is its length and perhaps its last item.
struct LoopPass {
  std::shared_ptr<const ir::Graph> body;
  std::vector<SequenceUse> uses{};  // For each carried value.
  Shape condition_shape{};
  bool obeys_condition = false;

  void add_states(Builder& b, std::size_t carried, ValueId value, Values& states) const {
    if (uses[carried] == SequenceUse::kAny) return states.push_back(with_regular_runs(b, value));
    states.push_back(sequence_length(b, contents_of(b, value)));
    if (uses[carried] == SequenceUse::kAppendAndLast)
      states.push_back(last_item(b, contents_of(b, value)));
  }

  Values operator()(Builder& b, ValueId number, const Values& states,
                    const Values& invariants) const {
    Values arguments{reshape(b, number, body->type(body->inputs[0]).shape),
                     reshape(b, b.boolean(true), condition_shape)};
    auto state = states.begin();
    for (const SequenceUse use : uses) {
      arguments.push_back(*state++);
      if (use == SequenceUse::kAny) continue;
      Sequence earlier{.earlier_count = arguments.back()};
      if (use == SequenceUse::kAppendAndLast && b.sequence_of(*state++) == nullptr)
        earlier.earlier_last = state[-1];
      arguments.back() = b.sequence(earlier);
    }
    arguments.insert(arguments.end(), invariants.begin(), invariants.end());

    const Values given = lower_graph(b, *body, arguments);
    Values results{obeys_condition ? loop_scalar(b, given[0], DType::kBool, "the body's condition")
                                   : b.boolean(true)};
    for (std::size_t i = 0; i < uses.size(); ++i) add_states(b, i, given[1 + i], results);
    for (std::size_t i = 0; i + 1 < given.size(); ++i) {
      if (i >= uses.size()) {
        results.push_back(b.sequence({{as_run(b, given[1 + i])}}));
      } else if (uses[i] != SequenceUse::kAny) {
        results.push_back(b.sequence({contents_of(b, given[1 + i]).runs}));
      }
    }
    return results;
  }
};

Values emit_either_loop(Builder& b, const LoopSpec& spec) {
  try {
    return emit_counted_loop(b, spec);
  } catch (const Error& error) {
    // Any fault of the model's own will show again, if the pass that has it is ever made.
    if (!b.can_ask() || error.code() == ErrorCode::kLimitExceeded) throw;
  }
  return emit_dynamic_loop(b, spec);
}

ValueId scan_output(Builder& b, const Values& runs) {
  if (runs.empty()) return zeros(b, DType::kFloat32, {0});  // No pass has shown its type.
  if (runs.size() > 1) {
    fail(ErrorCode::kInvalidInput, "expected a scan output to keep its shape, got {} and then {}",
         to_string(without_axis(b.shape(runs[0]), 0)),
         to_string(without_axis(b.shape(runs[1]), 0)));
  }
  return runs[0];
}

Values lower_loop(OpContext& op) {
  Builder& b = op.b;
  const auto& body = op.required<ir::Subgraph>("body");
  const int carried = std::max(op.input_count() - 2, 0);
  const Index own_inputs = std::ssize(body.graph->inputs) - std::ssize(body.captures);
  const Index outputs = std::ssize(body.graph->outputs) - 1;
  if (own_inputs != 2 + carried || outputs < carried) {
    fail(ErrorCode::kInvalidModel,
         "expected a body with {} inputs and {} or more outputs, got {} and {}", 2 + carried,
         1 + carried, own_inputs, 1 + outputs);
  }
  // As the specification has it, a Loop without a condition ignores its body's.
  LoopPass pass{.body = body.graph, .obeys_condition = op.has(1)};
  if (op.has(1)) pass.condition_shape = op.shape(1);
  LoopSpec spec{.max_passes = op.has(0)
                                  ? loop_scalar(b, op.input(0), DType::kInt64, "the trip count")
                                  : b.integer(std::numeric_limits<Index>::max()),
                .condition = op.has(1) ? loop_scalar(b, op.input(1), DType::kBool, "the condition")
                                       : b.boolean(true),
                .invariants = op.captures(body),
                .collected = outputs};
  for (int i = 0; i < carried; ++i) {
    const Sequence* sequence = b.sequence_of(op.input(2 + i));
    const bool is_sequence = sequence != nullptr && !sequence->is_nothing;
    pass.uses.push_back(is_sequence ? use_of_carried(*body.graph, i) : SequenceUse::kAny);
    pass.add_states(b, i, op.input(2 + i), spec.states);
    if (pass.uses[i] == SequenceUse::kAny) --spec.collected;
  }
  spec.lower_pass = pass;

  const Values given = emit_either_loop(b, spec);
  auto state = given.begin();
  auto collected = given.end() - spec.collected;
  Values results;
  for (int i = 0; i < carried; ++i) {
    results.push_back(*state);
    state += pass.uses[i] == SequenceUse::kAppendAndLast ? 2 : 1;
    if (pass.uses[i] == SequenceUse::kAny) continue;
    Sequence all = contents_of(b, op.input(2 + i));
    for (const ValueId run : contents_of(b, *collected++).runs) all.runs.push_back(run);
    results.back() = b.sequence(std::move(all));
  }
  while (collected != given.end())
    results.push_back(scan_output(b, contents_of(b, *collected++).runs));
  return results;
}

constexpr std::array kLoopRows{on_sequences(
    {"Loop", kAnyNumber, lower_loop, "body", "In the body of a Scan: any but a counted Loop"})};

}  // namespace

Index longest_axis(const Builder& b, const LoopSpec& spec) {
  Index longest = 0;
  for (const Values* values : {&spec.states, &spec.invariants}) {
    for (const ValueId part : bundle(b, *values).parts) {
      const TensorType type = b.type(part);
      if (type.elements() > 0 && type.rank() > 0)
        longest = std::max(longest, std::ranges::max(type.shape));
    }
  }
  return longest;
}

bool is_within_longest_axis(const Builder& b, const LoopSpec& spec, const Dim& passes) {
  for (const Values* values : {&spec.states, &spec.invariants}) {
    for (const ValueId part : bundle(b, *values).parts) {
      const Dims shape = b.dims(part);
      const auto covers = [&](const Dim& extent) {
        return extent.present() >= passes.present() && extent >= passes;
      };
      if (!product(shape).is(0) && std::ranges::any_of(shape, covers)) return true;
    }
  }
  return false;
}

void refuse_passes(const Limits& limits) {
  fail(ErrorCode::kLimitExceeded, "it does not end within the limit of {} passes (max_loop_passes)",
       limits.max_loop_passes);
}

std::span<const OpDef> loop_operators() { return kLoopRows; }

}  // namespace rondel::ops
