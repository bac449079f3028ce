#include "session/stream_specs.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "rondel/model.h"
#include "session/engine.h"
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

StatePairs infer_pairs(const ir::Model& imported, const Engine& engine) {
  InferredStates inferred = infer_states(imported);
  if (!inferred.doubt.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "cannot tell which inputs are state: {}. Name the pairs, or give an empty list of them if "
         "the model takes whole sequences",
         inferred.doubt);
  }
  if (!inferred.pairs.empty())
    check_states_hold_all_memory(engine.model(), inferred.pairs, engine.target());
  return std::move(inferred.pairs);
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
  const auto lock = mutex_.lock_or_reset(specs_, inferred_, stateless_);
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
  const auto lock = mutex_.lock_or_reset(specs_, inferred_, stateless_);
  if (inferred_ == nullptr) inferred_ = &get(engine, infer_pairs(imported, engine), {});
  return *inferred_;
}

const StreamSpec& StreamSpecs::stateless(const Engine& engine) {
  const auto lock = mutex_.lock_or_reset(specs_, inferred_, stateless_);
  if (!stateless_) {
    StreamSpec spec{engine.model(), {}, {}, {}};
    for (int output = 0; output < std::ssize(spec.model.outputs); ++output)
      spec.visible_outputs.push_back(output);
    stateless_ = std::make_unique<StreamSpec>(std::move(spec));
  }
  return *stateless_;
}

const StreamSpec* StreamSpecs::for_sequences(const Engine& engine) {
  const auto lock = mutex_.lock_or_reset(specs_, inferred_, stateless_);
  try {
    if (!refuses_sequences_) return &get(engine, {}, {});
  } catch (const Error&) {
    refuses_sequences_ = true;
  }
  return nullptr;
}

}  // namespace rondel::runtime
