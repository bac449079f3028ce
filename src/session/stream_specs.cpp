#include "session/stream_specs.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "rondel/model.h"
#include "session/engine.h"
#include "streaming/sequence_model.h"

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

// The guess stands unless an input that it leaves out could be a state too, or could take the place
// of one. The first input that it leaves out is the signal.
StatePairs infer_pairs(const ir::Model& model) {
  StatePairs guess =
      Model(ir::Model{{}, model.inputs, model.defaults, model.outputs}).likely_states();
  const auto is_claimed = [&](const TensorInfo& output) {
    return std::ranges::any_of(guess, [&](const auto& pair) { return pair.second == output.name; });
  };
  bool in_doubt = !guess.empty() && guess.size() == model.outputs.size();
  bool past_signal = false;
  std::vector<std::string> candidates;
  for (const TensorInfo& input : model.required_inputs()) {
    const bool is_guessed = guess.contains(input.name);
    if (!is_guessed && !std::exchange(past_signal, true)) continue;
    std::vector<std::string> feeders;
    for (const TensorInfo& output : model.outputs) {
      if (!input.shape || !ir::could_feed(output, input)) continue;
      feeders.push_back(output.name);
      // An output that declares no shape could feed anything, which is no sign that it does.
      in_doubt |= !is_guessed && (output.shape || model.outputs.size() > 1) &&
                  (!is_claimed(output) || describe_type(output) == describe_type(input));
    }
    if (!feeders.empty())
      candidates.push_back(
          fmt::format("{} could be fed by {}", quote(input.name), quote_all(feeders)));
  }
  if (in_doubt) {
    fail(ErrorCode::kInvalidArgument,
         "cannot tell which inputs are state: {}. Name the pairs, or give an empty list of them if "
         "the model takes whole sequences",
         fmt::to_string(fmt::join(candidates, "; ")));
  }
  return guess;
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

const StreamSpec& StreamSpecs::inferred(const Engine& engine) {
  const auto lock = mutex_.lock_or_reset(specs_, inferred_, stateless_);
  if (inferred_ == nullptr) inferred_ = &get(engine, infer_pairs(engine.model()), {});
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

}  // namespace rondel::runtime
