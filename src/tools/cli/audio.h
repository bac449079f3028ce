#pragma once

#include <string_view>

#include "rondel/tensor.h"

namespace rondel::cli {

struct Audio {
  Tensor samples;  // Float32 of [samples, channels]. Full scale is 1.
  int rate = 0;
};

// WAV or FLAC. Throws Error if it cannot be decoded to its end.
[[nodiscard]] Audio parse_audio(std::string_view file);

}  // namespace rondel::cli
