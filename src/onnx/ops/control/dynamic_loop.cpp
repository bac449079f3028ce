#include "onnx/ops/control/dynamic_loop.h"

#include <algorithm>

#include "base/fail.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

// A growing sequence. Items of one type are copied together as they come, at a constant cost each.
class ItemPile {
 public:
  // Returns the bytes that it took.
  Index add(const Tensor& run) {
    const Shape& shape = run.shape();
    if (runs_.empty() || runs_.back().type.dtype != run.dtype() ||
        !std::equal(shape.begin() + 1, shape.end(), runs_.back().type.shape.begin() + 1,
                    runs_.back().type.shape.end())) {
      runs_.push_back({{run.dtype(), with_extent(shape, 0, 0)}, {}});
    }
    Run& last = runs_.back();
    last.type.shape[0] += shape[0];
    last.bytes.insert(last.bytes.end(), run.bytes().begin(), run.bytes().end());
    return std::ssize(run.bytes());
  }

  void move_to(Bundle<Tensor>& data) && {
    data.forms.push_back({.parts = std::ssize(runs_), .is_tensor = false});
    for (Run& run : runs_) {
      data.parts.push_back(Tensor::copy_bytes(run.type.dtype, run.type.shape, run.bytes));
      run.bytes = std::vector<std::byte>();
    }
  }

 private:
  struct Run {
    TensorType type;
    std::vector<std::byte> bytes;
  };
  std::vector<Run> runs_;
};

// New inputs of `b`, for the bundle that describe() was given. Their extents stay symbols.
Values inputs_described(Builder& b, ValueId description) {
  const Dims numbers = b.known_dims(description);
  auto next = numbers.begin();
  Bundle<ValueId> inputs;
  for (Index count = (next++)->pin(); count > 0; --count, next += 2) {
    const auto flag = [&](int bit) { return (next[1].pin() >> bit & 1) != 0; };
    inputs.forms.push_back({next[0].pin(), flag(0), flag(1), flag(2), flag(3)});
  }
  for (; next != numbers.end(); next += 2 + next[1].pin()) {
    const SymbolicType type{static_cast<DType>(next[0].pin()),
                            Dims(next + 2, next + 2 + next[1].pin())};
    b.check(type.present());
    inputs.parts.push_back(b.graph().add_input(type));
  }
  return unbundle(b, inputs);
}

// After no pass at all, only lowering the body can tell what type its items would have had.
void give_types_to_empty(Builder& b, const LoopSpec& spec, std::span<ValueId> collected) {
  Builder trial = b.inner();
  Values sources;
  Values added;
  try {
    const Values states = bring_inside(b, spec.states, trial, sources);
    added = spec.lower_pass(trial, trial.graph().add_input({DType::kInt64, {}}), states,
                            bring_inside(b, spec.invariants, trial, sources));
  } catch (const Error&) {
    return;  // A pass that was never made need not suit these inputs.
  }
  auto items = added.end() - std::ssize(collected);
  for (ValueId& sequence : collected) {
    const Values runs = contents_of(trial, *items++).runs;
    if (!runs.empty())
      sequence =
          b.sequence({{zeros(b, trial.dtype(runs[0]), with_extent(trial.shape(runs[0]), 0, 0))}});
  }
}

}  // namespace

void describe(std::span<const Form> forms, Shape& description) {
  description.push_back(std::ssize(forms));
  for (const Form& form : forms) {
    description.push_back(form.parts);
    description.push_back(form.is_tensor + 2 * form.is_nothing + 4 * form.has_earlier_count +
                          8 * form.has_earlier_last);
  }
}

void describe(const Bundle<Tensor>& data, Shape& description) {
  describe(data.forms, description);
  for (const Tensor& part : data.parts) {
    description.push_back(static_cast<Index>(part.dtype()));
    description.push_back(std::ssize(part.shape()));
    description.insert(description.end(), part.shape().begin(), part.shape().end());
  }
}

// The inputs are the condition, the most passes, the invariants that are fed and the states. A
// pass's arguments are its number, those invariants and the states; only the states have forms.
DynamicLoop::DynamicLoop(Builder& b, const LoopSpec& spec, Values& inputs)
    : label_(b.origin.label),
      lower_pass_(spec.lower_pass),
      limits_(b.target().limits),
      collected_(spec.collected) {
  inputs = {spec.condition, spec.max_passes};
  const Bundle<ValueId> invariants = bundle(b, spec.invariants);
  invariants_.forms = invariants.forms;
  for (const ValueId part : invariants.parts) {
    if (!invariants_.parts.emplace_back(b.constant_of(part))) inputs.push_back(part);
  }
  fed_invariants_ = std::ssize(inputs) - 2;
  const Bundle<ValueId> states = bundle(b, spec.states);
  state_forms_ = states.forms;
  inputs.insert(inputs.end(), states.parts.begin(), states.parts.end());
}

Index DynamicLoop::max_passes(const std::vector<Tensor>& inputs) const {
  Index most = limits_.max_loop_passes;
  const auto take = [&](const Tensor& tensor) {
    if (!tensor.bytes().empty() && !tensor.shape().empty())
      most = std::max(most, std::ranges::max(tensor.shape()));
  };
  std::ranges::for_each(inputs, take);
  for (const std::optional<Tensor>& constant : invariants_.parts) {
    if (constant) take(*constant);
  }
  return most;
}

Bundle<ValueId> DynamicLoop::lower_pass(Builder& b, const Bundle<ValueId>& arguments) const {
  const Values& inputs = arguments.parts;
  auto next = inputs.begin() + 1;
  Bundle<ValueId> invariants{invariants_.forms, {}};
  for (const std::optional<Tensor>& part : invariants_.parts)
    invariants.parts.push_back(part ? b.constant(*part) : *next++);
  b.origin.label = label_;
  const Values states = unbundle(b, {arguments.forms, {next, inputs.end()}});
  return bundle(b, lower_pass_(b, inputs[0], states, unbundle(b, invariants)));
}

Bundle<Tensor> DynamicLoop::run(const std::vector<Tensor>& inputs, RunPass run_pass) const {
  Bundle<Tensor> arguments{state_forms_, {inputs.begin() + 1, inputs.end()}};
  arguments.parts[0] = Tensor::zeros(DType::kInt64, {});
  Index& number = arguments.parts[0].mutable_values<Index>()[0];
  const Index most = inputs[1].values<Index>()[0];
  const Index first_state = 1 + fed_invariants_;
  std::vector<ItemPile> piles(collected_);
  Index piled_bytes = 0;
  try {
    for (bool goes_on = inputs[0].bytes()[0] != std::byte{0}; goes_on && number < most; ++number) {
      Bundle<Tensor> results = run_pass(arguments);
      auto part = results.parts.begin();
      goes_on = (part++)->bytes()[0] != std::byte{0};
      auto form = results.forms.begin() + 1;
      arguments.parts.resize(first_state);
      for (Form& state : arguments.forms) {
        state = *form++;
        for (Index i = 0; i < state.parts; ++i) arguments.parts.push_back(std::move(*part++));
      }
      for (ItemPile& pile : piles) {
        for (Index runs = (form++)->parts; runs > 0; --runs) piled_bytes += pile.add(*part++);
      }
      check_memory(limits_, piled_bytes, "its outputs");
    }
  } catch (const std::exception&) {
    throw current_error(fmt::format("{} in pass {}", label_, number));
  }
  arguments.parts.erase(arguments.parts.begin(), arguments.parts.begin() + first_state);
  for (ItemPile& pile : piles) std::move(pile).move_to(arguments);
  return arguments;
}

Values emit_dynamic_loop(Builder& b, const LoopSpec& spec) {
  ValueNeeded needed;
  needed.loop = std::make_shared<const DynamicLoop>(b, spec, needed.values);
  Values results = inputs_described(b, b.ask(std::move(needed)));
  const std::span collected = std::span(results).last(spec.collected);
  const auto is_empty = [&](ValueId items) { return contents_of(b, items).runs.empty(); };
  if (!collected.empty() && std::ranges::all_of(collected, is_empty))
    give_types_to_empty(b, spec, collected);
  return results;
}

}  // namespace rondel::ops
