#include "session/stream_specs.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "ir/operator_call.h"
#include "rondel/model.h"
#include "session/engine.h"
#include "session/stream_trial.h"
#include "streaming/sequence_model.h"
#include "streaming/state_pairs.h"

namespace rondel::runtime {
namespace {

StreamSpec spec_with_pairs(const ir::Model& model, const StatePairs& names) {
  // Its streams run the session's own graph, so they need only the declarations.
  StreamSpec spec{{{}, model.inputs, model.defaults, model.outputs}, {}, names, {}};
  for (const auto& [input, output] : names) {
    spec.pairs.push_back({ir::index_of(model.inputs, input, "input"),
                          ir::index_of(model.outputs, output, "output")});
    if (!model.inputs[spec.pairs.back().input].shape)
      fail(ErrorCode::kUnsupported, "state {} has no declared shape to start from", quote(input));
  }
  return spec;
}

StatePairs infer_pairs(const ir::Model& imported) {
  InferredStates inferred = infer_states(imported);
  if (!inferred.doubt.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "cannot tell which inputs are state: {}. Name the pairs, or give an empty list of them if "
         "the model takes whole sequences",
         inferred.doubt);
  }
  return std::move(inferred.pairs);
}

// A custom operator or a back end may have effects, and random numbers differ from call to call.
bool can_run_on_noise(const ir::Model& model) {
  return !model.random_keys && std::ranges::none_of(model.graph.nodes, [](const ir::Node& node) {
    return node.as<ir::OperatorCall>()->lowering != nullptr;
  });
}

// The spec, held to giving what one long call gives.
StreamSpec checked_against_long_calls(const Engine& engine, StreamSpec spec) {
  for (const LongCall& call :
       check_states_hold_all_memory(engine.model(), spec.named_pairs, engine.target())) {
    if (can_run_on_noise(engine.model())) compare_pieces_with_whole(engine, spec, call);
    for (const auto& [name, axis] : call.axes) {
      if (call.stride > 1)
        spec.strides.push_back(
            {{ir::index_of(spec.model.inputs, name, "input"), axis}, call.stride});
    }
  }
  return spec;
}

void check_strides(const StreamSpec& spec, const Arguments& arguments) {
  for (const auto& [place, stride] : spec.strides) {
    const Index length = arguments[place.input].value().shape[place.axis];
    if (length % stride == 0) continue;
    fail(ErrorCode::kInvalidInput,
         "input {}: expected a multiple of the model's stride, {}, on axis {}, got {}: its states "
         "cannot hold the rest",
         quote(spec.model.inputs[place.input].name), stride, place.axis, length);
  }
}

void check_streamable(const ir::Model& model, bool takes_whole_sequences) {
  for (const auto* ports : {&model.inputs, &model.outputs}) {
    const auto found = std::ranges::find(*ports, DType::kSequence, &TensorInfo::dtype);
    if (found != ports->end())
      fail(ErrorCode::kUnsupported, "cannot stream: {} is a sequence of tensors",
           quote(found->name));
  }
  if (takes_whole_sequences && model.random_keys) {
    fail(ErrorCode::kUnsupported,
         "cannot stream: the model draws random numbers in each call and has no state inputs, so "
         "chunks cannot give what one long call gives");
  }
}

}  // namespace

const StreamSpec& StreamSpecs::get(const Engine& engine, const StatePairs& pairs,
                                   const TimeAxes& time_axes) {
  const auto held = lock();
  std::pair key(pairs, time_axes);
  if (const auto found = specs_.find(key); found != specs_.end()) return *found->second;
  check_streamable(engine.model(), pairs.empty());
  auto spec = std::make_unique<StreamSpec>(
      pairs.empty() ? spec_for_sequences(engine.model(), time_axes, engine.target())
                    : spec_with_pairs(engine.model(), pairs));
  for (const StatePair& pair : spec->pairs) {
    if (const TensorInfo& state = spec->model.inputs[pair.input]; state.dtype == DType::kString)
      fail(ErrorCode::kUnsupported, "state {}: a stream cannot keep strings", quote(state.name));
  }
  for (int output = 0; output < std::ssize(spec->model.outputs); ++output) {
    if (std::ranges::count(spec->pairs, output, &StatePair::output) == 0)
      spec->visible_outputs.push_back(output);
  }
  return *(specs_[std::move(key)] = std::move(spec));
}

const StreamSpec& StreamSpecs::inferred(const Engine& engine, const ir::Model& imported) {
  const auto held = lock();
  if (inferred_) return *inferred_;
  const StatePairs pairs = infer_pairs(imported);
  const StreamSpec& named = get(engine, pairs, {});
  StreamSpec checked = pairs.empty() ? StreamSpec{} : checked_against_long_calls(engine, named);
  // Streams of one spec can share a batch.
  inferred_ = checked.strides.empty() ? specs_.at({pairs, {}})
                                      : std::make_shared<const StreamSpec>(std::move(checked));
  return *inferred_;
}

const ir::Model& StreamSpecs::model_for(const Engine& engine, const StreamSpec& spec,
                                        const Arguments& arguments) {
  constexpr std::size_t kMaxProofs = 256;
  check_strides(spec, arguments);
  if (!spec.is_sequence() || spec.pairs.empty()) return engine.model();
  Shape extents;
  for (const auto& [input, axis] : spec.free_axes)
    extents.push_back(arguments[input] ? arguments[input]->shape[axis] : 0);
  if (std::ranges::count(extents, spec.proved_extent) == std::ssize(extents) ||
      std::ranges::count(extents, 0) > 0)
    return spec.model;
  const auto held = lock();
  auto found = by_extents_.find({&spec, extents});
  if (found == by_extents_.end()) {
    // Plans refer to the models, so those must stay.
    if (by_extents_.size() >= kMaxProofs)
      std::erase_if(by_extents_, [](const auto& entry) { return !entry.second; });
    if (by_extents_.size() >= kMaxProofs) {
      fail(ErrorCode::kLimitExceeded, "this model can be streamed with at most {} shapes of batch",
           kMaxProofs);
    }
    std::optional<StreamSpec> own =
        spec_for_extents(engine.model(), spec, extents, engine.target());
    found = by_extents_.try_emplace({&spec, extents}).first;
    if (own) found->second = std::make_unique<const StreamSpec>(std::move(*own));
  }
  return found->second ? found->second->model : spec.model;
}

const StreamSpec& StreamSpecs::stateless(const Engine& engine) {
  const auto held = lock();
  if (!stateless_) {
    StreamSpec spec{engine.model(), {}, {}, {}};
    for (int output = 0; output < std::ssize(spec.model.outputs); ++output)
      spec.visible_outputs.push_back(output);
    stateless_ = std::make_unique<StreamSpec>(std::move(spec));
  }
  return *stateless_;
}

const StreamSpec* StreamSpecs::for_sequences(const Engine& engine) {
  const auto held = lock();
  try {
    if (!refuses_sequences_) return &get(engine, {}, {});
  } catch (const Error&) {
    refuses_sequences_ = true;
  }
  return nullptr;
}

}  // namespace rondel::runtime
