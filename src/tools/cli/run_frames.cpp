#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "element_types.h"
#include "pieces.h"
#include "progress.h"
#include "refuse_input.h"
#include "run_modes.h"
#include "signal_layout.h"

namespace rondel::cli {
namespace {

constexpr std::int64_t kCallBytes = 4 << 20;  // About this much input goes into one call.

bool has_shape(const TensorInfo& input, std::span<const std::int64_t> shape) {
  return !input.shape ||
         std::ranges::equal(*input.shape, shape, [](const Dimension& d, std::int64_t extent) {
           return d.extent.value_or(extent) == extent;
         });
}

// One input of a model that takes a frame a call.
struct FrameSource {
  Tensor signal;
  SignalLayout layout;
  std::int64_t size = 1;
  std::int64_t hop = 1;  // 0 for what every frame shares.
  std::int64_t context = 0;

  // Enough to reach the last row.
  [[nodiscard]] std::int64_t frames() const {
    const std::int64_t rows = signal.shape()[0];
    return rows == 0 ? 0
                     : 1 + (std::max<std::int64_t>(0, rows - std::max(size, hop)) + hop - 1) / hop;
  }
  [[nodiscard]] std::int64_t frame_bytes() const {
    return static_cast<std::int64_t>(byte_size(signal.dtype(), layout.shape));
  }
  [[nodiscard]] Tensor stack(std::int64_t first, std::int64_t count) const {
    Shape shape = layout.shape;
    shape.insert(shape.begin(), count);
    Tensor stacked(signal.dtype(), shape);
    for (std::int64_t i = 0; i < count; ++i) {
      layout.fill(signal, (first + i) * hop - context, context + size,
                  stacked.mutable_bytes().data() + i * frame_bytes());
    }
    return stacked;
  }
};

FrameSource shared_by_all(const Tensor& value) {
  return {value.view({1, extent_of(value.shape())}), {value.shape()}, 1, 0};
}

// The flags' size, or else what the declared shape leaves after the context, or else the hop.
std::int64_t frame_size(const TensorInfo& input, std::int64_t channels, const Framing& framing) {
  if (framing.size) return *framing.size;
  if (const auto rows = fixed_rows(input, channels))
    return std::max<std::int64_t>(1, *rows - framing.context);
  if (input.shape && possible_time_axes(input).empty()) return 1;
  if (!framing.hop && fixed_elements(input) == 1)
    refuse_input("input {:?} does not say how long a frame is: give --frame", input.name);
  return framing.hop.value_or(1);
}

FrameSource frames_of(const TensorInfo& input, const InputFile& file, const Framing& framing,
                      std::optional<std::int64_t> time_axis, bool are_windows) {
  const Shape& shape = file.values.shape();
  if (file.kind == InputFile::Kind::kLiteral)
    return shared_by_all(as_input(file.values, input, {}));
  if (file.kind == InputFile::Kind::kArray) {
    if (shape.empty()) return shared_by_all(file.values);
    // A whole sequence has the declared shape too, and is there to be cut into windows.
    const std::vector<std::size_t> free = possible_time_axes(input);
    const bool is_a_sequence = are_windows && !free.empty() && free[0] == 0 && shape[0] > 1;
    if (input.shape && has_shape(input, shape) && !is_a_sequence) return shared_by_all(file.values);
    if (has_shape(input, std::span(shape).subspan(1)) && !framing.size && !framing.hop)
      return {as_rows(file.values), {Shape(shape.begin() + 1, shape.end())}};
  }
  const Tensor signal = converted(as_rows(file.values), input);
  const std::int64_t size = frame_size(input, signal.shape()[1], framing);
  const std::int64_t rows = framing.context + size;
  FrameSource source{signal, layout_for(input, rows, signal.shape()[1], time_axis), size,
                     framing.hop.value_or(size), framing.context};
  if (!are_windows || file.is_audio()) return source;

  // A forecast from rows of zeros that the table does not have would be wrong.
  const std::int64_t spare = signal.shape()[0] - rows;
  if (spare < 0) {
    refuse_input("input {:?} has {} rows, but a window needs {}", input.name, signal.shape()[0],
                 rows);
  }
  if (spare % source.hop > 0) {
    fmt::print(stderr, "input {:?}: the last whole window ends at row {} of {}\n", input.name,
               signal.shape()[0] - spare % source.hop, signal.shape()[0]);
  }
  return {signal.view({signal.shape()[0] - spare % source.hop, signal.shape()[1]}), source.layout,
          rows, source.hop, 0};
}

// Each window is a call of its own, since nothing says that a model treats the rows of a batch
// apart. The feeds and the outputs are stacked as for Stream::push_many.
NamedTensors run_each_window(const Session& session, const NamedTensors& stacked,
                             std::int64_t count) {
  NamedTensors results;
  for (std::int64_t window = 0; window < count; ++window) {
    NamedTensors feeds;
    for (const auto& [name, all] : stacked) {
      feeds[name] = all.view(Shape(all.shape().begin() + 1, all.shape().end()),
                             window * extent_of(all.shape(), 1));
    }
    for (std::size_t i = 0; const Tensor& output : session.run(feeds)) {
      const std::string& name = session.get_outputs()[i++].name;
      Shape shape = output.shape();
      shape.insert(shape.begin(), count);
      if (window == 0) results[name] = Tensor(output.dtype(), shape);
      if (results[name].shape() != shape)
        refuse_input("output {:?} changes shape along the way", name);
      std::ranges::copy(output.bytes(),
                        results[name].mutable_bytes().data() + window * output.bytes().size());
    }
  }
  return results;
}

// Without a stream, the frames are windows.
RunResult run_cut_signals(const Session& session, Stream* stream, const InputFiles& files,
                          const Framing& framing, std::optional<std::int64_t> time_axis) {
  const char* unit = stream != nullptr ? "frames" : "windows";
  RunResult run;
  std::map<std::string, FrameSource> sources;
  std::optional<std::int64_t> frames;
  std::int64_t bytes = 1;
  for (const auto& [name, file] : files) {
    const FrameSource& source = sources[name] =
        frames_of(declaration_of(session.get_inputs(), name, file.values), file, framing, time_axis,
                  stream == nullptr);
    bytes += source.frame_bytes();
    if (source.hop == 0) continue;
    agree_on(frames, source.frames(), name, unit);
    run.frames[name] = {source.size, source.hop};
  }
  if (!frames) refuse_input("expected an input that is a signal, or a stack of frames, got none");
  const std::int64_t max_count = std::clamp<std::int64_t>(kCallBytes / bytes, 1, kMaxItemsACall);
  std::vector<NamedTensors> pieces;
  Progress progress(*frames, unit);
  for (std::int64_t done = 0; done < *frames || pieces.empty(); progress.show(done)) {
    const std::int64_t count = std::min(max_count, *frames - done);
    NamedTensors feeds;
    for (const auto& [name, source] : sources) feeds[name] = source.stack(done, count);
    pieces.push_back(stream != nullptr ? stream->push_many(feeds)
                                       : run_each_window(session, feeds, count));
    done += count;
  }
  for (const TensorInfo& output : session.get_outputs()) {
    if (pieces[0].contains(output.name))
      run.outputs.push_back({output.name, join_pieces(pieces, output.name, 0)});
  }
  return run;
}

}  // namespace

RunResult run_frames(const Session& session, Stream stream, const InputFiles& files,
                     const Framing& framing, std::optional<std::int64_t> time_axis) {
  return run_cut_signals(session, &stream, files, framing, time_axis);
}

RunResult run_windows(const Session& session, const InputFiles& files, const Framing& framing,
                      std::optional<std::int64_t> time_axis) {
  return run_cut_signals(session, nullptr, files, framing, time_axis);
}

}  // namespace rondel::cli
