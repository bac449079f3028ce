#include "streaming/sequence_model.h"

#include <fmt/format.h>

#include <cstring>

#include "base/flush_denormals.h"
#include "streaming/time_rules.h"
#include "streaming/time_trace.h"

namespace rondel::runtime {
namespace {

// The first that the model takes are used. Nothing is run, so length costs nothing, and it keeps a
// value from shrinking to one item. The first pair shares no factor, which shows how strides round.
// The second suits a model that needs a multiple of its stride, and the last one that has a limit.
constexpr std::array<std::array<Index, 2>, 3> kSampleLengths{
    {{46091, 92166}, {46080, 92160}, {48, 96}}};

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
AxisGuesses group_axes(const ir::Model& model, const Key& key) {
  std::vector<std::string> keys;
  AxisGuesses guesses;
  for (const TensorInfo& input : model.required_inputs()) {
    for (Index axis = 0; input.shape && axis < std::ssize(*input.shape); ++axis) {
      const Dimension& dimension = (*input.shape)[axis];
      const std::string own = key(dimension, axis);
      if (own.empty() || strcasestr(dimension.symbol.c_str(), "batch") != nullptr) continue;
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
std::vector<AxisGuesses> guess_axes(const ir::Model& model) {
  const auto by_place = [](const Dimension& d, Index axis) {
    return d.extent ? "" : fmt::format("#{}", axis);
  };
  const auto by_name = [&](const Dimension& d, Index axis) {
    return d.extent || d.symbol.empty() ? by_place(d, axis) : d.symbol;
  };
  const auto fixed = [](const Dimension& d, Index axis) {
    return d.extent ? fmt::format("{} at {}", *d.extent, axis) : "";
  };
  return {group_axes(model, by_name), group_axes(model, by_place), group_axes(model, fixed)};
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
    } else if (!refusal_.empty()) {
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
    std::string misfit;
    for (const auto& lengths : kSampleLengths) {
      // A batch of 2 shows where the model merges it with time.
      for (const Index batch : {2, 1}) {
        try {
          TimeTrace trace = trace_time(model_, axes, {lengths, batch}, target_);
          if (!trace.spec.pairs.empty()) found_.push_back({axes, std::move(trace)});
          return;
        } catch (const NotStreamable& refusal) {
          if (refusal_.empty())
            refusal_ =
                fmt::format("cannot stream along {}: {}", describe_axes(axes), refusal.cause);
          return;
        } catch (const Error& error) {
          misfit =
              fmt::format(". With {} along {}: {}", lengths[0], describe_axes(axes), error.what());
        }
      }
    }
    if (misfit_.empty()) misfit_ = misfit;
  }

  const ir::Model& model_;
  const ops::Target& target_;
  std::vector<Found> found_;
  std::string refusal_;  // The first, as is the next.
  std::string misfit_;
};

}  // namespace

StreamSpec spec_for_sequences(const ir::Model& model, const TimeAxes& axes,
                              const ops::Target& target) {
  const FlushDenormals mode;
  AxisSearch search(model, target);
  for (const AxisGuesses& round : axes.empty()
                                      ? guess_axes(model)
                                      : std::vector<AxisGuesses>(1, {checked_axes(model, axes)})) {
    if (std::optional<StreamSpec> spec = search.choose(round)) return std::move(*spec);
  }
  search.give_up();
}

}  // namespace rondel::runtime
