// Recordings: reading them, and giving them the rate and the channels that a model needs.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "rondel/tensor.h"

namespace rondel::cli {

struct Audio {
  Tensor samples;  // Float32 of [samples, channels]. Full scale is 1.
  int rate = 0;
};

// Reads any format that libsndfile knows, and gives nothing for a file of another kind. Throws
// Error if the recording is damaged, cut off or empty.
[[nodiscard]] std::optional<Audio> parse_audio(std::string_view file);

// The mean of the channels.
[[nodiscard]] Audio mixed_down(const Audio& audio);

// The result is not delayed. Throws Error if it would take more than `max_bytes`.
[[nodiscard]] Audio resampled(const Audio& audio, int rate, std::int64_t max_bytes);

}  // namespace rondel::cli
