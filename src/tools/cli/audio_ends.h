// libsndfile reads most recordings that were cut off as if they were whole. This finds them.
#pragma once

#include <cstdint>
#include <string_view>

namespace rondel::cli {

// Throws Error if an Ogg file lacks its last page, or has a second recording after the first.
void check_ogg_pages(std::string_view file);

// Throws Error if a file ends before its header says that it does. `log` and `samples` are
// what libsndfile reports on opening it.
void check_audio_end(std::string_view file, std::string_view log, std::int64_t samples);

}  // namespace rondel::cli
