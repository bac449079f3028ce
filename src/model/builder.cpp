#include "rondel/builder.h"

#include "model/draft.h"
#include "sched/schedule.h"

namespace rondel {
namespace {

using ir::ValueId;
using model::Draft;
using model::DraftScope;
using model::DraftState;

constexpr int kMaxRows = sched::Schedule::kMaxExtent;
constexpr int kDeepestNesting = 30;

void check_range(const char* what, int value, int least, int most = kMaxRows) {
  if (value < least || value > most) {
    fail(ErrorCode::kInvalidArgument, "expected {} from {} to {}, got {}", what, least, most,
         value);
  }
}

ValueId add_constant(Draft& draft, int scope, Tensor tensor) {
  const ValueId value = draft.add_value(scope);
  ir::Value& entry = draft.scopes[scope].graph.values[value];
  entry.type = type_of(tensor);
  entry.constant = std::move(tensor);
  return value;
}

ValueId integer(Draft& draft, int scope, Index value) {
  return add_constant(draft, scope, Tensor::copy_of<Index>({1}, {value}));
}

// `type` is Squeeze or Unsqueeze.
ValueId on_first_axis(Draft& draft, int scope, const char* type, ValueId value) {
  return draft.add_node(scope, type, {value, integer(draft, scope, 0)}, 1)[0];
}

DraftState& state_of(Draft& draft, int scope, State state) {
  std::vector<DraftState>& states = draft.scopes[scope].states;
  if (state.scope != draft.handle(scope, 0).scope || state.index < 0 ||
      state.index >= std::ssize(states)) {
    fail(ErrorCode::kInvalidArgument, "expected a state of this step net");
  }
  return states[state.index];
}

Value add_sequence(Draft& draft, int scope, Value outer, const model::SequenceLink& link) {
  DraftScope& own = draft.scopes[scope];
  const ValueId source = draft.resolve(own.parent, outer);
  own.net.sequences.push_back(link);
  return draft.handle(
      scope, own.sequences.emplace_back(model::Crossing{draft.add_value(scope), source}).inner);
}

void check_new_name(const std::vector<TensorInfo>& ports, const std::string& name) {
  if (name.empty() || std::ranges::count(ports, name, &TensorInfo::name) > 0) {
    fail(ErrorCode::kInvalidArgument, "expected a new name for an input or output, got {}",
         quote(name));
  }
}

}  // namespace

Value NetBuilder::constant(Tensor tensor) {
  return draft_->handle(scope_, add_constant(*draft_, scope_, std::move(tensor)));
}

Value NetBuilder::op(const std::string& type, const std::vector<Value>& inputs,
                     const NodeOptions& options) {
  return op_with_outputs(type, inputs, 1, options)[0];
}

std::vector<Value> NetBuilder::op_with_outputs(const std::string& type,
                                               const std::vector<Value>& inputs, int outputs,
                                               const NodeOptions& options) {
  check_range("a number of outputs", outputs, 1);
  ir::Values resolved;
  resolved.reserve(inputs.size());
  for (const Value& input : inputs)
    resolved.push_back(input.scope == 0 ? ir::kAbsent : draft_->resolve(scope_, input));
  std::vector<Value> results;
  for (const ValueId output :
       draft_->add_node(scope_, type, std::move(resolved), outputs, options)) {
    results.push_back(draft_->handle(scope_, output));
  }
  return results;
}

StepNetBuilder NetBuilder::step_net(const StepNetOptions& options) {
  check_range("max_steps_in_flight", options.max_steps_in_flight, 0);
  int depth = 0;
  for (int scope = scope_; scope >= 0; scope = draft_->scopes[scope].parent) ++depth;
  check_range("a depth of step nets", depth, 1, kDeepestNesting);
  const int scope = static_cast<int>(draft_->scopes.size());
  DraftScope& inner = draft_->scopes.emplace_back(DraftScope{.parent = scope_});
  inner.net.options = options;
  if (options.name.empty()) inner.net.options.name = fmt::format("step_net_{}", scope);
  inner.timestep = draft_->add_value(scope);
  return {draft_, scope};
}

Value StepNetBuilder::sequence(Value outer) {
  return add_sequence(*draft_, scope_, outer, {0, {}, true});
}

Value StepNetBuilder::link(Value outer, int offset, std::optional<int> window) {
  check_range("an offset", offset, 0);
  check_range("a window", window.value_or(1), 1);
  return add_sequence(*draft_, scope_, outer, {offset, window});
}

State StepNetBuilder::state(Value initial, std::optional<int> history) {
  check_range("a history", history.value_or(1), 1);
  DraftScope& own = draft_->scopes[scope_];
  ValueId rows = draft_->resolve(own.parent, initial);
  if (!history) rows = on_first_axis(*draft_, own.parent, "Unsqueeze", rows);
  own.net.histories.push_back(history.value_or(1));
  own.states.push_back(
      {{draft_->add_value(scope_), rows}, {ir::kAbsent, draft_->add_value(own.parent)}, !history});
  return {draft_->handle(scope_, 0).scope, static_cast<int>(own.states.size()) - 1};
}

Value StepNetBuilder::link(State state, int offset, std::optional<int> window) {
  check_range("an offset", offset, 0);
  check_range("a window", window.value_or(1), 1);
  Draft& draft = *draft_;
  const DraftState& linked = state_of(draft, scope_, state);
  const int history = draft.scopes[scope_].net.histories[state.index];
  const int end = offset + window.value_or(1);
  if (end > history + 1) {
    fail(ErrorCode::kInvalidArgument,
         "a link with offset {} and window {} ends outside a state of T + {} rows", offset,
         window.value_or(1), history);
  }
  ValueId rows = linked.history.inner;
  if (end > history) {
    if (linked.next.inner == ir::kAbsent) {
      fail(ErrorCode::kInvalidArgument,
           "a link to this step's own row must come after the state's update()");
    }
    const ValueId own_row = on_first_axis(draft, scope_, "Unsqueeze", linked.next.inner);
    rows = draft.add_node(scope_, "Concat", {rows, own_row}, 1, {.attributes = {{"axis", 0}}})[0];
  }
  rows = draft.add_node(scope_, "Slice",
                        {rows, integer(draft, scope_, offset), integer(draft, scope_, end)}, 1)[0];
  return draft.handle(scope_, window ? rows : on_first_axis(draft, scope_, "Squeeze", rows));
}

void StepNetBuilder::update(State state, Value row) {
  DraftState& updated = state_of(*draft_, scope_, state);
  if (updated.next.inner != ir::kAbsent)
    fail(ErrorCode::kInvalidArgument, "state {} is updated twice", state.index);
  updated.next.inner = draft_->resolve(scope_, row);
}

Value StepNetBuilder::timestep() { return draft_->handle(scope_, draft_->scopes[scope_].timestep); }

Value StepNetBuilder::collect(Value inner) {
  DraftScope& own = draft_->scopes[scope_];
  const ValueId source = draft_->resolve(scope_, inner);
  return draft_->handle(
      own.parent,
      own.collected.emplace_back(model::Crossing{source, draft_->add_value(own.parent)}).outer);
}

Value StepNetBuilder::final_value(State state) {
  const DraftState& ended = state_of(*draft_, scope_, state);
  const int parent = draft_->scopes[scope_].parent;
  return draft_->handle(parent, ended.is_one_row
                                    ? on_first_axis(*draft_, parent, "Squeeze", ended.next.outer)
                                    : ended.next.outer);
}

GraphBuilder::GraphBuilder() : NetBuilder(std::make_shared<Draft>(), 0) {}

Value GraphBuilder::input(const TensorInfo& declared) {
  check_new_name(draft_->inputs, declared.name);
  const ValueId value = draft_->add_value(0, declared.name);
  draft_->inputs.push_back(declared);
  return draft_->handle(0, draft_->scopes[0].graph.inputs.emplace_back(value));
}

void GraphBuilder::output(const std::string& name, Value value, DType dtype) {
  check_new_name(draft_->outputs, name);
  draft_->scopes[0].graph.outputs.push_back(draft_->resolve(0, value));
  draft_->outputs.push_back({name, dtype});
}

Model GraphBuilder::build() const {
  return Model({draft_->finish(0), draft_->inputs,
                std::vector<std::optional<Tensor>>(draft_->inputs.size()), draft_->outputs});
}

}  // namespace rondel
