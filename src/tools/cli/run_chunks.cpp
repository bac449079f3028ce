#include <algorithm>

#include "pieces.h"
#include "progress.h"
#include "refuse_input.h"
#include "run_modes.h"
#include "signal_layout.h"

namespace rondel::cli {

RunResult run_chunks(const Session& session, Stream stream, const InputFiles& files,
                     const Framing& framing) {
  if (framing.context > 0 || (framing.size && framing.hop && framing.size != framing.hop)) {
    refuse_input(
        "this model takes whole sequences and its stream keeps the context, so its "
        "chunks cannot overlap: give at most --frame, or leave out --stream to run each window by "
        "itself");
  }
  const TimeAxes& axes = stream.time_axes();
  NamedTensors whole;
  std::optional<std::int64_t> steps;
  for (const auto& [name, file] : files) {
    TensorInfo input = declaration_of(session.get_inputs(), name, file.values);
    const auto axis = axes.contains(name) ? std::optional(axes.at(name)) : std::nullopt;
    if (axis && input.shape) (*input.shape)[*axis].extent.reset();
    const bool is_ready =
        file.kind == InputFile::Kind::kArray &&
        (!axis || !input.shape || file.values.shape().size() == input.shape->size());
    whole[name] = is_ready ? file.values : as_input(as_rows(file.values), input, axis);
    if (axis) agree_on(steps, whole[name].shape()[*axis], name, "steps");
  }
  const std::int64_t total = steps.value_or(0);
  const std::int64_t most = framing.size.value_or(framing.hop.value_or(kMaxItemsACall));
  std::vector<NamedTensors> pieces;
  Progress progress(total, "steps");
  for (std::int64_t done = 0; done < total || pieces.empty(); progress.show(done)) {
    const std::int64_t count = std::min(most, total - done);
    NamedTensors feeds = whole;
    for (auto& [name, feed] : feeds) {
      if (!axes.contains(name)) continue;
      Shape shape = feed.shape();
      shape[axes.at(name)] = count;
      feed = Tensor(feed.dtype(), shape);
      copy_items(whole[name], done, feed, 0, axes.at(name), count);
    }
    pieces.push_back(stream.push(feeds));
    done += count;
  }
  RunResult run;
  for (const TensorInfo& output : session.get_outputs()) {
    const std::string& name = output.name;
    if (!axes.contains(name)) {
      run.outputs.push_back({name, pieces.back().at(name), 0, RunOutput::Timing::kAtTheEnd});
      continue;
    }
    const auto axis = static_cast<std::size_t>(axes.at(name));
    run.outputs.push_back({name, join_pieces(pieces, name, axis), axis});
  }
  return run;
}

}  // namespace rondel::cli
