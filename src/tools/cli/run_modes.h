// The ways in which `rondel run` takes its inputs through a model. All but run_whole show their
// progress on standard error.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "input_files.h"
#include "rondel/session.h"

namespace rondel::cli {

// Frame k has the rows from k · hop - context up to k · hop + size.
struct Framing {
  std::optional<std::int64_t> size;
  std::optional<std::int64_t> hop;
  std::int64_t context = 0;
};

struct RunOutput {
  enum class Timing : std::uint8_t {
    kAlongTime,  // The items along `axis` follow the signal.
    kAtTheEnd,   // It is a stream's latest value.
    kOther,
  };

  std::string name;
  Tensor values;
  std::size_t axis = 0;  // A table has a row for each item along this axis.
  Timing timing = Timing::kAlongTime;
};

// The size and the hop that a signal was cut with.
struct FrameSpacing {
  std::int64_t size = 1;
  std::int64_t hop = 1;
};

struct RunResult {
  std::vector<RunOutput> outputs;  // In the model's order.
  // By input. If there are any, the outputs are stacked by frame.
  std::map<std::string, FrameSpacing> frames{};
};

// Calls the model once. With `finds_timing` it also works out which outputs follow the signal.
[[nodiscard]] RunResult run_whole(const Session& session, const InputFiles& files,
                                  std::optional<std::int64_t> time_axis, bool finds_timing);

// Pushes frame after frame to a stream that has state pairs.
[[nodiscard]] RunResult run_frames(const Session& session, Stream stream, const InputFiles& files,
                                   const Framing& framing, std::optional<std::int64_t> time_axis);

// Calls the model on each frame by itself. A table gives whole windows only, while a recording's
// last window is filled with silence.
[[nodiscard]] RunResult run_windows(const Session& session, const InputFiles& files,
                                    const Framing& framing, std::optional<std::int64_t> time_axis);

// Pushes chunks to the stream of a model that was exported on whole sequences.
[[nodiscard]] RunResult run_chunks(const Session& session, Stream stream, const InputFiles& files,
                                   const Framing& framing);

}  // namespace rondel::cli
