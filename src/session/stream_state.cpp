#include "session/stream_state.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"

namespace rondel::runtime {
namespace {

Index padded_bytes(const TensorType& type) noexcept {
  return round_up(type.bytes(), alignof(std::max_align_t));
}

// Calls visit(its number, its offset in the block) for each state.
template <class Visitor>
void for_each_state(const std::vector<TensorType>& types, const Visitor& visit) {
  Index offset = 0;
  for (std::size_t i = 0; i < types.size(); offset += padded_bytes(types[i++])) visit(i, offset);
}

std::vector<TensorType> declared_types(const StreamSpec& spec, Index free_extent) {
  std::vector<TensorType> types;
  for (const StatePair& pair : spec.pairs) {
    const TensorInfo& info = spec.model.inputs[pair.input];
    TensorType& type = types.emplace_back(TensorType{info.dtype, {}});
    for (const Dimension& dimension : *info.shape)
      type.shape.push_back(dimension.extent.value_or(free_extent));
    (void)byte_size(type.dtype, type.shape);  // Refuses a shape that is over a limit.
  }
  return types;
}

[[noreturn]] void refuse_state(const StreamSpec& spec, const CachedPlan& cached,
                               std::size_t state) {
  fail(ErrorCode::kInvalidInput, "state {}: expected output {} to be {} like it, got {}",
       quote(spec.model.inputs[spec.pairs[state].input].name),
       quote(spec.model.outputs[spec.pairs[state].output].name),
       to_string(cached.given_states[state]), to_string((*cached.states)[state]));
}

// Throws Error unless the model could take the states that it gives.
void check_states_fit(const StreamSpec& spec, const CachedPlan& cached) {
  for (std::size_t i = 0; i < spec.pairs.size(); ++i) {
    const TensorType& next = (*cached.states)[i];
    if (!fits(spec.model.inputs[spec.pairs[i].input], next.dtype, next.shape))
      refuse_state(spec, cached, i);
  }
}

// `second` is the plan of a stream's second push, and `start` the types before its first.
void empty_growing_axes(const StreamSpec& spec, const CachedPlan& second,
                        std::vector<TensorType>& start) {
  check_states_fit(spec, second);
  for (std::size_t i = 0; i < start.size(); ++i) {
    for (Index axis = 0; axis < start[i].rank(); ++axis) {
      if ((*second.states)[i].shape[axis] > second.given_states[i].shape[axis])
        start[i].shape[axis] = 0;
    }
  }
}

std::string describe_pairs(const std::vector<Snapshot::State>& states) {
  std::vector<std::string> pairs;
  for (const auto& state : std::span(states).first(std::min<std::size_t>(states.size(), 16)))
    pairs.push_back(fmt::format("{} from {}", quote(state.input), quote(state.output)));
  return fmt::format("{}{}", fmt::join(pairs, ", "), pairs.size() < states.size() ? ", ..." : "");
}

// With empty values.
std::vector<Snapshot::State> named_states(const StreamSpec& spec) {
  std::vector<Snapshot::State> states;
  for (const StatePair& pair : spec.pairs)
    states.push_back(
        {spec.model.inputs[pair.input].name, spec.model.outputs[pair.output].name, {}});
  return states;
}

}  // namespace

Index StreamState::block_bytes(const std::vector<TensorType>& types) noexcept {
  Index bytes = 0;
  for (const TensorType& type : types) bytes += padded_bytes(type);
  return bytes;
}

StreamState StreamState::from(const Snapshot& snapshot, const StreamSpec& spec) {
  StreamState state;
  if (snapshot.states.empty()) return state;
  const auto same_names = [](const Snapshot::State& a, const Snapshot::State& b) {
    return a.input == b.input && a.output == b.output;
  };
  if (const auto own = named_states(spec); !std::ranges::equal(own, snapshot.states, same_names)) {
    fail(ErrorCode::kInvalidSnapshot, "cannot restore the snapshot: expected the states {}, got {}",
         describe_pairs(own), describe_pairs(snapshot.states));
  }
  std::vector<TensorType> types;
  for (const StatePair& pair : spec.pairs) {
    const TensorInfo& declared = spec.model.inputs[pair.input];
    const TensorType& type = types.emplace_back(type_of(snapshot.states[types.size()].value));
    if (!fits(declared, type.dtype, type.shape)) {
      fail(ErrorCode::kInvalidSnapshot,
           "cannot restore the snapshot: state {}: expected {}, got {}", quote(declared.name),
           describe_type(declared), to_string(type));
    }
  }
  state.bytes_.resize(block_bytes(types));
  for_each_state(types, [&](std::size_t i, Index offset) {
    std::ranges::copy(snapshot.states[i].value.bytes(), state.bytes_.begin() + offset);
  });
  state.types_ = std::make_shared<const std::vector<TensorType>>(std::move(types));
  return state;
}

std::vector<Snapshot::State> StreamState::entries(const StreamSpec& spec) const {
  if (!types_) return {};
  std::vector<Snapshot::State> states = named_states(spec);
  for_each_state(*types_, [&](std::size_t i, Index offset) {
    states[i].value =
        Tensor::borrow((*types_)[i].dtype, (*types_)[i].shape, bytes_.data() + offset);
  });
  return states;
}

std::shared_ptr<const CachedPlan> StreamState::plan_with(const std::vector<TensorType>& types,
                                                         const StreamSpec& spec,
                                                         Workspace& workspace,
                                                         const ops::RunContext* context) const {
  for_each_state(types, [&](std::size_t i, Index offset) {
    workspace.arguments[spec.pairs[i].input] = {
        {}, types[i].dtype, types[i].shape, bytes_.data() + offset};
  });
  return workspace.plan_for({&spec}, context);
}

std::shared_ptr<const CachedPlan> StreamState::plan_with_zeros(const std::vector<TensorType>& types,
                                                               const StreamSpec& spec,
                                                               Workspace& workspace,
                                                               const ops::RunContext* context) {
  bytes_.assign(block_bytes(types), std::byte{0});
  std::shared_ptr<const CachedPlan> cached = plan_with(types, spec, workspace, context);
  // These shapes last for as long as the caller holds the plan.
  for (std::size_t i = 0; i < types.size(); ++i)
    workspace.arguments[spec.pairs[i].input]->shape = cached->given_states[i].shape;
  return cached;
}

// Files do not say which input axis a state's free dimension follows. The first of the inputs'
// extents with which the model gives its states back unchanged in shape is taken. Failing that, the
// first that it takes at all is, and an axis that grows with every push starts empty.
std::shared_ptr<const CachedPlan> StreamState::find_start(const StreamSpec& spec,
                                                          Workspace& workspace,
                                                          const ops::RunContext* context) {
  if (auto known = workspace.recall({&spec})) return known;
  const Arguments feeds = workspace.arguments;
  Shape candidates{1};
  for (const auto& feed : feeds) {
    if (feed) candidates.insert(candidates.end(), feed->shape.begin(), feed->shape.end());
  }
  CachedPlan start;
  std::exception_ptr first_error;
  for (auto extent = candidates.begin(); extent != candidates.end() && !start.keeps_shapes;
       ++extent) {
    try {
      StreamState trial;
      std::vector<TensorType> types = declared_types(spec, *extent);
      const auto first = trial.plan_with_zeros(types, spec, workspace, context);
      if (!first->keeps_shapes && start.states) continue;
      check_states_fit(spec, *first);
      if (!first->keeps_shapes)
        empty_growing_axes(spec, *trial.plan_with_zeros(*first->states, spec, workspace, context),
                           types);
      start.states = std::make_shared<const std::vector<TensorType>>(std::move(types));
      start.keeps_shapes = first->keeps_shapes;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled || error.code() == ErrorCode::kTimedOut) throw;
      if (!first_error) first_error = std::current_exception();
    }
  }
  workspace.arguments = feeds;
  if (!start.states) std::rethrow_exception(first_error);
  return workspace.remember({&spec}, std::move(start));
}

std::shared_ptr<const CachedPlan> StreamState::attach(const StreamSpec& spec, Workspace& workspace,
                                                      const ops::RunContext* context) {
  if (!types_) {
    return spec.is_sequence() ? workspace.plan_for({&spec}, context)
                              : plan_with_zeros(*find_start(spec, workspace, context)->states, spec,
                                                workspace, context);
  }
  std::shared_ptr<const CachedPlan> cached = plan_with(*types_, spec, workspace, context);
  if (cached->keeps_shapes || spec.is_sequence()) return cached;
  check_states_fit(spec, *cached);
  // Where a new stream would keep its shapes, they only change because the batch has.
  for (const StatePair& pair : spec.pairs) workspace.arguments[pair.input].reset();
  if (find_start(spec, workspace, context)->keeps_shapes) {
    refuse_state(spec, *cached,
                 std::ranges::mismatch(*types_, *cached->states).in1 - types_->begin());
  }
  return plan_with(*types_, spec, workspace, context);
}

void StreamState::advance(const StreamSpec& spec, const StateTypes& types,
                          std::span<std::byte* const> results) {
  bytes_.resize(block_bytes(*types));
  for_each_state(*types, [&](std::size_t i, Index offset) {
    std::copy_n(results[spec.pairs[i].output], (*types)[i].bytes(), bytes_.begin() + offset);
  });
  if (types_ != types) types_ = types;
}

}  // namespace rondel::runtime
