#include <algorithm>

#include "run_modes.h"
#include "signal_layout.h"

namespace rondel::cli {
namespace {

// Empty if the model does not stream.
TimeAxes axes_along_time(const Session& session) {
  try {
    return session.stream(StatePairs{}).time_axes();
  } catch (const Error&) {
    return {};
  }
}

// The signal that the outputs are compared with.
struct LeadSignal {
  std::int64_t rows = 0;
  std::size_t axis = 0;
  Dimension declared;
};

// For a model that does not stream, the shapes must tell. A fixed axis is never taken for time,
// since a forecast may be exactly as long as the window that it was made from.
std::optional<std::size_t> axis_following(const LeadSignal& signal, const TensorInfo& output,
                                          const Shape& shape) {
  if (signal.declared.extent) return std::nullopt;
  const bool is_declared = output.shape && output.shape->size() == shape.size();
  std::vector<std::size_t> as_long;
  std::vector<std::size_t> free;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Dimension declared = is_declared ? (*output.shape)[axis] : Dimension{};
    if (declared.extent || names_the_batch(declared)) continue;
    if (!declared.symbol.empty() && declared.symbol == signal.declared.symbol) return axis;
    if (shape[axis] == signal.rows) as_long.push_back(axis);
    if (is_declared && shape[axis] > 1) free.push_back(axis);
  }
  if (std::ranges::count(as_long, signal.axis) > 0) return signal.axis;
  if (!as_long.empty()) return as_long[0];
  return free.size() == 1 && names_time((*output.shape)[free[0]]) ? std::optional(free[0])
                                                                  : std::nullopt;
}

}  // namespace

RunResult run_whole(const Session& session, const InputFiles& files,
                    std::optional<std::int64_t> time_axis, bool finds_timing) {
  std::optional<TimeAxes>
      known;  // Finding them lowers the model, so that waits until it is needed.
  const auto streamed_axis = [&](const std::string& name) -> std::optional<std::int64_t> {
    if (!known) known = axes_along_time(session);
    return known->contains(name) ? std::optional(known->at(name)) : std::nullopt;
  };
  NamedTensors feeds;
  std::optional<LeadSignal> lead;
  bool streams_along_the_lead = false;
  for (const auto& [name, file] : files) {
    const TensorInfo input = declaration_of(session.get_inputs(), name, file.values);
    if (file.kind != InputFile::Kind::kSignal) {
      feeds[name] =
          file.kind == InputFile::Kind::kArray ? file.values : as_input(file.values, input, {});
      continue;
    }
    const auto axis =
        time_axis || possible_time_axes(input).size() < 2 ? time_axis : streamed_axis(name);
    feeds[name] = as_input(file.values, input, axis);
    const Shape& shape = file.values.shape();
    const auto own = layout_for(input, shape[0], shape[1], axis).time_axis;
    if (!finds_timing || !own || (lead && lead->rows >= shape[0])) continue;
    lead = {shape[0], *own, input.shape ? (*input.shape)[*own] : Dimension{}};
    streams_along_the_lead = streamed_axis(name) == static_cast<std::int64_t>(*own);
  }
  RunResult result;
  for (const Tensor& values : session.run(feeds)) {
    const TensorInfo& info = session.get_outputs()[result.outputs.size()];
    const Shape& shape = values.shape();
    RunOutput& output = result.outputs.emplace_back(RunOutput{info.name, values});
    std::optional<std::size_t> axis;
    if (streams_along_the_lead) {
      axis = streamed_axis(info.name);
    } else if (lead) {
      axis = axis_following(*lead, info, shape);
    }
    output.axis = axis.value_or(0);
    if (axis) continue;
    output.timing = RunOutput::Timing::kOther;
    while (output.axis + 2 < shape.size() && shape[output.axis] == 1) ++output.axis;
  }
  return result;
}

}  // namespace rondel::cli
