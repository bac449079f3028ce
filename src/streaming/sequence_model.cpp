#include "streaming/sequence_model.h"

#include <fmt/format.h>

#include "base/flush_denormals.h"
#include "streaming/time_rules.h"
#include "streaming/time_trace.h"

namespace rondel::runtime {
namespace {

std::string describe_axes(const TimeAxes& axes) {
  std::vector<std::string> parts;
  parts.reserve(axes.size());
  for (const auto& [name, axis] : axes)
    parts.push_back(fmt::format("axis {} of {}", axis, quote(name)));
  return fmt::to_string(fmt::join(parts, " and "));
}

// Each is the axes that might be time together.
using AxisGuesses = std::vector<TimeAxes>;

// Axes go together if key(dimension, axis) gives them the same text, unless that is empty.
template <class Key>
AxisGuesses group_axes(const std::vector<TensorInfo>& inputs, const Key& key) {
  std::vector<std::string> keys;
  AxisGuesses guesses;
  for (const TensorInfo& input : inputs) {
    for (Index axis = 0; input.shape && axis < std::ssize(*input.shape); ++axis) {
      const Dimension& dimension = (*input.shape)[axis];
      const std::string own = key(dimension, axis);
      if (own.empty()) continue;
      const std::size_t group = std::ranges::find(keys, own) - keys.begin();
      if (group == keys.size()) {
        keys.push_back(own);
        guesses.emplace_back();
      }
      guesses[group].emplace(input.name, axis);
    }
  }
  return guesses;
}

// In rounds, the likeliest first. Exporters often give one dimension several names, and some fix a
// length that the graph does not depend on.
std::vector<AxisGuesses> guess_axes(const std::vector<TensorInfo>& inputs) {
  const auto by_place = [](const Dimension& d, Index axis) {
    return d.extent ? "" : fmt::format("#{}", axis);
  };
  const auto by_name = [&](const Dimension& d, Index axis) {
    return d.extent || d.symbol.empty() ? by_place(d, axis) : d.symbol;
  };
  const auto fixed = [](const Dimension& d, Index axis) {
    return d.extent ? fmt::format("{} at {}", *d.extent, axis) : "";
  };
  return {group_axes(inputs, by_name), group_axes(inputs, by_place), group_axes(inputs, fixed)};
}

TimeAxes checked_axes(const ir::Model& model, TimeAxes axes) {
  for (auto& [name, axis] : axes) {
    const TensorInfo& input = model.inputs[ir::index_of(model.inputs, name, "input")];
    const Index rank = input.shape ? std::ssize(*input.shape) : 0;
    if (axis < -rank || axis >= rank) {
      fail(ErrorCode::kInvalidArgument, "input {}: expected a time axis of {}, got {}", quote(name),
           describe_type(input), axis);
    }
    if (axis < 0) axis += rank;
  }
  return axes;
}

// Throws Error if the model takes no long call along those axes.
TimeTrace trace_with_any_batch(const ir::Model& model, const TimeAxes& axes,
                               const StatePairs& states, const ops::Target& target) {
  try {
    return trace_time(model, axes, {2}, states,
                      target);  // A batch shows where it merges with time.
  } catch (const Error&) {
    return trace_time(model, axes, {1}, states, target);
  }
}

class AxisSearch {
 public:
  AxisSearch(const ir::Model& model, const ops::Target& target) : model_(model), target_(target) {}

  // Empty if the model has no memory along any of them. Throws Error if it has one that cannot be
  // carried, or several.
  std::optional<StreamSpec> choose(const AxisGuesses& guesses) {
    found_.clear();
    for (const TimeAxes& axes : guesses) attempt(axes);
    // A convolution is as likely to run along frequency. Where a recurrence runs forwards, and all
    // else is causal, that is time.
    const auto is_recurrent = [](const Found& found) { return found.trace.is_recurrent; };
    if (std::ranges::any_of(found_, is_recurrent)) {
      std::erase_if(found_, std::not_fn(is_recurrent));
    } else if (!refusal_.empty() && (has_memory_ || found_.empty())) {
      fail(ErrorCode::kUnsupported, "{}", refusal_);
    }
    if (found_.size() > 1) {
      fail(ErrorCode::kInvalidArgument, "cannot tell whether time is {}, or {}: name the time axes",
           describe_axes(found_[0].axes), describe_axes(found_[1].axes));
    }
    if (found_.empty()) return std::nullopt;
    return std::move(found_[0].trace.spec);
  }

  [[noreturn]] void give_up() const {
    fail(ErrorCode::kInvalidArgument,
         "expected each state input with the output that feeds it, or a recurrent layer or a "
         "convolution along an axis that takes any length; got no pair and no such axis{}",
         misfit_);
  }

 private:
  struct Found {
    TimeAxes axes;
    TimeTrace trace;
  };

  void attempt(const TimeAxes& axes) {
    try {
      TimeTrace trace = trace_with_any_batch(model_, axes, {}, target_);
      if (!trace.refusal) {
        if (!trace.spec.pairs.empty()) found_.push_back({axes, std::move(trace)});
        return;
      }
      const bool has_memory = trace.refusal->looks_ahead || !trace.spec.pairs.empty();
      if (has_memory_ || (!has_memory && !refusal_.empty())) return;
      has_memory_ = has_memory;
      refusal_ =
          fmt::format("cannot stream along {}: {}", describe_axes(axes), trace.refusal->cause);
    } catch (const Error& error) {
      if (misfit_.empty())
        misfit_ =
            fmt::format(". With a long sequence along {}: {}", describe_axes(axes), error.what());
    }
  }

  const ir::Model& model_;
  const ops::Target& target_;
  std::vector<Found> found_;
  std::string refusal_;  // The first along axes with a memory, or else the first of all.
  std::string misfit_;
  bool has_memory_ = false;  // Along the axes of that refusal.
};

}  // namespace

StreamSpec spec_for_sequences(const ir::Model& model, const TimeAxes& axes,
                              const ops::Target& target) {
  const FlushDenormals mode;
  AxisSearch search(model, target);
  for (const AxisGuesses& round : axes.empty()
                                      ? guess_axes(model.required_inputs())
                                      : std::vector<AxisGuesses>(1, {checked_axes(model, axes)})) {
    if (std::optional<StreamSpec> spec = search.choose(round)) return std::move(*spec);
  }
  search.give_up();
}

std::optional<StreamSpec> spec_for_extents(const ir::Model& model, const StreamSpec& first,
                                           const Shape& extents, const ops::Target& target) {
  const FlushDenormals mode;
  TimeAxes axes = first.time_axes;
  std::erase_if(axes, [&](const auto& entry) {
    return std::ranges::count(model.inputs, entry.first, &TensorInfo::name) == 0;
  });
  std::optional<TimeTrace> trace;
  try {
    trace = trace_time(model, axes, extents, {}, target);
  } catch (const Error&) {
    return std::nullopt;  // Lowering the chunk itself will say what is wrong with it, if anything.
  }
  const auto is_alike = [](const TensorInfo& a, const TensorInfo& b) {
    return a.name == b.name && (!a.shape || !b.shape || a.shape->size() == b.shape->size());
  };
  const StreamSpec& own = trace->spec;
  if (trace->refusal || !std::ranges::equal(own.model.inputs, first.model.inputs, is_alike) ||
      !std::ranges::includes(own.time_axes, first.time_axes) ||
      (first.can_replace_a_call && !own.can_replace_a_call)) {
    fail(ErrorCode::kUnsupported, "cannot stream along {} where the other free axes are {}: {}",
         describe_axes(axes), to_string(extents),
         trace->refusal ? trace->refusal->cause : "the model's layout changes with those extents");
  }
  if (!first.pins_free_axes && first.proved_extent > 1 && std::ranges::min(extents) > 1)
    return std::nullopt;
  return std::move(trace->spec);
}

std::vector<LongCall> check_states_hold_all_memory(const ir::Model& model, const StatePairs& states,
                                                   const ops::Target& target) {
  const FlushDenormals mode;
  ir::Model visible = model;
  visible.outputs.clear();
  visible.graph.outputs.clear();
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    if (std::ranges::any_of(states,
                            [&](const auto& pair) { return pair.second == model.outputs[i].name; }))
      continue;
    visible.outputs.push_back(model.outputs[i]);
    visible.graph.outputs.push_back(model.graph.outputs[i]);
  }
  visible.graph.prune();
  std::vector<TensorInfo> signals = model.required_inputs();
  std::erase_if(signals, [&](const TensorInfo& input) { return states.contains(input.name); });

  std::vector<LongCall> calls;
  const auto check = [&](const TimeAxes& axes, bool is_free) {
    if (std::ranges::count(calls, axes, &LongCall::axes) > 0) return;
    std::optional<TimeTrace> trace;
    try {
      trace = trace_with_any_batch(visible, axes, states, target);
    } catch (const Error&) {
      if (is_free) calls.push_back({axes});
      return;
    }
    if (!trace->has_exposed_recurrence && !trace->has_exposed_context && !axes.empty()) return;
    const std::string& hidden = is_free && trace->hidden_recurrence.empty()
                                    ? trace->hidden_memory
                                    : trace->hidden_recurrence;
    if (!hidden.empty()) {
      fail(ErrorCode::kUnsupported,
           "cannot stream with the model's own states: {} has a memory along time that they do not "
           "hold. "
           "Give an empty list of pairs to have rondel keep every state, or name the pairs to have "
           "that node start again at each push",
           hidden);
    }
    if (is_free && trace->refusal) {
      fail(ErrorCode::kUnsupported,
           "cannot stream along {}: {}. Name the pairs of states to have each push be one call of "
           "the model all the same",
           describe_axes(axes), trace->refusal->cause);
    }
    if (is_free) calls.push_back({axes, trace->stride, true});
  };
  const std::vector<AxisGuesses> rounds = guess_axes(signals);
  for (const AxisGuesses& round : rounds) {
    for (const TimeAxes& axes : round) check(axes, &round != &rounds.back());
  }
  check({}, false);
  return calls;
}

}  // namespace rondel::runtime
