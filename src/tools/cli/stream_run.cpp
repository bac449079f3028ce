#include "stream_run.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "element_types.h"
#include "signal_layout.h"

namespace rondel::cli {
namespace {

using Files = std::map<std::string, InputFile>;

// A call takes about this much input: enough to batch well, and little enough to show progress.
constexpr std::int64_t kCallBytes = 4 << 20;
constexpr std::int64_t kMaxFramesACall = 4096;

class Progress {
 public:
  Progress(std::int64_t total, const char* unit) : total_(total), unit_(unit) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (line_is_open_) (void)std::fputc('\n', stderr);
  }

  // A terminal has its line rewritten. A log gets a new one now and then, and the last.
  void show(std::int64_t done) {
    using namespace std::chrono_literals;
    const auto now = std::chrono::steady_clock::now();
    if (done < total_ && now - shown_ < (is_terminal_ ? 100ms : 5000ms)) return;
    shown_ = now;
    line_is_open_ = is_terminal_;
    fmt::print(stderr, "{}{} of {} {} ({}%){}", is_terminal_ ? "\r" : "", done, total_, unit_,
               total_ > 0 ? 100 * done / total_ : 100, is_terminal_ ? "" : "\n");
  }

 private:
  std::int64_t total_;
  const char* unit_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool line_is_open_ = false;
  std::chrono::steady_clock::time_point shown_ = std::chrono::steady_clock::now();
};

[[noreturn]] void refuse_stream(const std::string& cause) {
  throw Error(ErrorCode::kInvalidArgument, "--stream: " + cause);
}

// Takes the count from the first signal, and holds the others to it.
void agree_on(std::optional<std::int64_t>& count, std::int64_t own, const std::string& name,
              const char* unit) {
  if (count.value_or(own) != own)
    refuse_stream(fmt::format("input {:?} has {} {}, but another has {}", name, own, unit, *count));
  count = own;
}

bool has_shape(const TensorInfo& input, std::span<const std::int64_t> shape) {
  return !input.shape ||
         std::ranges::equal(*input.shape, shape, [](const Dimension& d, std::int64_t extent) {
           return d.extent.value_or(extent) == extent;
         });
}

Tensor as_rows(const Tensor& array) {
  return array.view({extent_of(array.shape(), 0, 1), extent_of(array.shape(), 1)});
}

// Copies `count` items along `axis`, from item `from_first` of one tensor to `to_first` of another.
void copy_items(const Tensor& from, std::int64_t from_first, Tensor& to, std::int64_t to_first,
                std::size_t axis, std::int64_t count) {
  const std::int64_t item_bytes = extent_of(to.shape(), axis + 1) * size_of(to.dtype());
  for (std::int64_t outer = 0; outer < extent_of(to.shape(), 0, axis); ++outer) {
    std::copy_n(from.bytes().data() + (outer * from.shape()[axis] + from_first) * item_bytes,
                count * item_bytes,
                to.mutable_bytes().data() + (outer * to.shape()[axis] + to_first) * item_bytes);
  }
}

Tensor join_pieces(const std::vector<NamedTensors>& pieces, const std::string& name,
                   std::size_t axis) {
  Shape shape = pieces[0].at(name).shape();
  std::int64_t total = 0;
  for (const NamedTensors& piece : pieces) {
    total += shape[axis] = piece.at(name).shape()[axis];
    if (shape != piece.at(name).shape())
      refuse_stream(fmt::format("output {:?} changes shape along the way", name));
  }
  shape[axis] = total;
  Tensor whole(pieces[0].at(name).dtype(), shape);
  for (std::int64_t first = 0; const NamedTensors& piece : pieces) {
    const Tensor& own = piece.at(name);
    copy_items(own, 0, whole, first, axis, own.shape()[axis]);
    first += own.shape()[axis];
  }
  return whole;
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
std::int64_t frame_size(const TensorInfo& input, const Tensor& signal, const Framing& framing) {
  if (framing.size) return *framing.size;
  const std::int64_t channels = std::max<std::int64_t>(1, signal.shape()[1]);
  std::int64_t fixed = 1;
  for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>{}))
    fixed *= dimension.extent.value_or(1);
  if (input.shape && possible_time_axes(input).empty())
    return std::max<std::int64_t>(1, fixed / channels - framing.context);
  if (!framing.hop && fixed == 1) {
    refuse_stream(
        fmt::format("input {:?} does not say how long a frame is: give --frame", input.name));
  }
  return framing.hop.value_or(1);
}

FrameSource frames_of(const TensorInfo& input, const InputFile& file, const Framing& framing,
                      std::optional<std::int64_t> time_axis) {
  const Shape& shape = file.values.shape();
  if (file.kind == InputFile::Kind::kLiteral)
    return shared_by_all(as_input(file.values, input, {}));
  if (file.kind == InputFile::Kind::kArray) {
    if (shape.empty() || (input.shape && has_shape(input, shape)))
      return shared_by_all(file.values);
    if (has_shape(input, std::span(shape).subspan(1)) && !framing.size && !framing.hop)
      return {as_rows(file.values), {Shape(shape.begin() + 1, shape.end())}};
  }
  const Tensor signal = converted(as_rows(file.values), input);
  const std::int64_t size = frame_size(input, signal, framing);
  return {signal, layout_for(input, framing.context + size, signal.shape()[1], time_axis), size,
          framing.hop.value_or(size), framing.context};
}

StreamRun run_frames(const Session& session, Stream& stream, const Files& files,
                     const Framing& framing, std::optional<std::int64_t> time_axis) {
  StreamRun run;
  std::map<std::string, FrameSource> sources;
  std::optional<std::int64_t> frames;
  std::int64_t bytes = 1;
  for (const auto& [name, file] : files) {
    const FrameSource& source = sources[name] =
        frames_of(declaration_of(session, name, file.values), file, framing, time_axis);
    bytes += source.frame_bytes();
    if (source.hop > 0) agree_on(frames, source.frames(), name, "frames");
    if (file.rate > 0) run.seconds_a_row = static_cast<double>(source.hop) / file.rate;
  }
  if (!frames) refuse_stream("expected an input that is a signal, or a stack of frames, got none");
  const std::int64_t most = std::clamp<std::int64_t>(kCallBytes / bytes, 1, kMaxFramesACall);
  std::vector<NamedTensors> pieces;
  Progress progress(*frames, "frames");
  for (std::int64_t done = 0; done < *frames || pieces.empty(); progress.show(done)) {
    const std::int64_t count = std::min(most, *frames - done);
    NamedTensors feeds;
    for (const auto& [name, source] : sources) feeds[name] = source.stack(done, count);
    pieces.push_back(stream.push_many(feeds));
    done += count;
  }
  for (const TensorInfo& output : session.get_outputs()) {
    if (pieces[0].contains(output.name))
      run.outputs.push_back({{output.name, join_pieces(pieces, output.name, 0)}});
  }
  return run;
}

StreamRun run_chunks(const Session& session, Stream& stream, const Files& files,
                     const Framing& framing) {
  if (framing.context > 0 || (framing.size && framing.hop && framing.size != framing.hop)) {
    refuse_stream(
        "this model takes whole sequences and its stream keeps the context, so its "
        "chunks cannot overlap: give at most --frame");
  }
  const TimeAxes& axes = stream.time_axes();
  NamedTensors whole;
  std::optional<std::int64_t> steps;
  for (const auto& [name, file] : files) {
    TensorInfo input = declaration_of(session, name, file.values);
    const auto axis = axes.contains(name) ? std::optional(axes.at(name)) : std::nullopt;
    if (axis && input.shape) (*input.shape)[*axis].extent.reset();
    const bool is_ready = file.kind == InputFile::Kind::kArray &&
                          (!axis || std::ssize(file.values.shape()) == std::ssize(*input.shape));
    whole[name] = is_ready ? file.values : as_input(as_rows(file.values), input, axis);
    if (axis) agree_on(steps, whole[name].shape()[*axis], name, "steps");
  }
  const std::int64_t total = steps.value_or(0);
  const std::int64_t most = framing.size.value_or(framing.hop.value_or(kMaxFramesACall));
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
  StreamRun run;
  for (const TensorInfo& output : session.get_outputs()) {
    const std::string& name = output.name;
    if (!axes.contains(name)) {
      run.outputs.push_back({{name, pieces.back().at(name)}, false});
      continue;
    }
    const auto axis = static_cast<std::size_t>(axes.at(name));
    run.outputs.push_back({{name, join_pieces(pieces, name, axis), axis}});
  }
  return run;
}

}  // namespace

StreamRun run_stream(const Session& session, Stream stream, const Files& files,
                     const Framing& framing, std::optional<std::int64_t> time_axis) {
  return stream.states().empty() ? run_chunks(session, stream, files, framing)
                                 : run_frames(session, stream, files, framing, time_axis);
}

}  // namespace rondel::cli
