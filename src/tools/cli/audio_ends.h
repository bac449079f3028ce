// libsndfile reads most recordings that were cut off as if they were whole. This finds them.
#pragma once

#include <cstdint>
#include <string_view>

namespace rondel::cli {

// Throws Error if the file ends before its container says that it does. `log` and `samples` are
// what libsndfile reports on opening it.
void check_audio_end(std::string_view file, std::string_view log, std::int64_t samples);

}  // namespace rondel::cli
