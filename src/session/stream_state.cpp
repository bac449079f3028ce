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

StateTypes declared_types(const StreamSpec& spec, Index free_extent) {
  std::vector<TensorType> types;
  for (const StatePair& pair : spec.pairs) {
    const TensorInfo& info = spec.model.inputs[pair.input];
    TensorType& type = types.emplace_back(TensorType{info.dtype, {}});
    for (const Dimension& dimension : *info.shape)
      type.shape.push_back(dimension.extent.value_or(free_extent));
    (void)byte_size(type.dtype, type.shape);  // Refuses a shape that is over a limit.
  }
  return std::make_shared<const std::vector<TensorType>>(std::move(types));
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

std::shared_ptr<const CachedPlan> StreamState::route_with(const std::vector<TensorType>& types,
                                                          const StreamSpec& spec,
                                                          Workspace& workspace,
                                                          const ops::RunContext* context) const {
  for_each_state(types, [&](std::size_t i, Index offset) {
    workspace.arguments[spec.pairs[i].input] = {
        {}, types[i].dtype, types[i].shape, bytes_.data() + offset};
  });
  std::shared_ptr<const CachedPlan> route = workspace.route({&spec}, context);
  for (std::size_t i = 0; i < types.size() && !spec.is_sequence(); ++i) {
    if ((*route->states)[i] == types[i]) continue;
    fail(ErrorCode::kInvalidInput, "state {}: expected output {} to be {} like it, got {}",
         quote(spec.model.inputs[spec.pairs[i].input].name),
         quote(spec.model.outputs[spec.pairs[i].output].name), to_string(types[i]),
         to_string((*route->states)[i]));
  }
  return route;
}

// A state's free dimension is the batch, but files do not say which input axis that is. The first
// of the inputs' extents with which the model gives its states back unchanged in shape is taken.
StateTypes StreamState::find_start(const StreamSpec& spec, Workspace& workspace,
                                   const ops::RunContext* context) {
  if (const auto known = workspace.recall({&spec})) return known->states;
  const Arguments feeds = workspace.arguments;
  Shape candidates{1};
  for (const auto& feed : feeds) {
    if (feed) candidates.insert(candidates.end(), feed->shape.begin(), feed->shape.end());
  }
  std::exception_ptr first_error;
  for (const Index extent : candidates) {
    try {
      StateTypes types = declared_types(spec, extent);
      bytes_ = std::vector<std::byte>(block_bytes(*types));
      (void)route_with(*types, spec, workspace, context);
      workspace.arguments = feeds;
      return workspace.remember({&spec}, {.key = {}, .states = std::move(types)})->states;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled || error.code() == ErrorCode::kTimedOut) throw;
      if (!first_error) first_error = std::current_exception();
    }
  }
  std::rethrow_exception(first_error);
}

std::shared_ptr<const CachedPlan> StreamState::attach(const StreamSpec& spec, Workspace& workspace,
                                                      const ops::RunContext* context) {
  if (types_) return route_with(*types_, spec, workspace, context);
  if (spec.is_sequence()) return workspace.route({&spec}, context);
  const StateTypes start = find_start(spec, workspace, context);
  bytes_.assign(block_bytes(*start), std::byte{0});
  std::shared_ptr<const CachedPlan> route = route_with(*start, spec, workspace, context);
  // The route's types are equal to those of `start`, and last as long as the caller holds it.
  for (std::size_t i = 0; i < spec.pairs.size(); ++i)
    workspace.arguments[spec.pairs[i].input]->shape = (*route->states)[i].shape;
  return route;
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
