// The sample rate that a model was made for.
#pragma once

#include <optional>
#include <string_view>

#include "rondel/model.h"

namespace rondel::cli {

inline constexpr int kMaxSampleRate = 100'000'000;

// Whether an input or a key of the metadata is called "sr", "sample_rate" or the like.
[[nodiscard]] bool names_a_sample_rate(std::string_view name);

// The rate that the user fed to such an input. Throws Error unless it is one whole number of hertz.
[[nodiscard]] int rate_in(const Tensor& value, std::string_view input);

// The rate in the model's metadata, or else the one that its graph tests such an input against. Of
// several such rates it takes the recording's. Throws Error, naming --rate, if that settles
// nothing.
[[nodiscard]] int rate_of(const Model& model, std::optional<int> recording_rate);

}  // namespace rondel::cli
