// Writes the outputs of `rondel run` in the format that the file's name asks for.
#pragma once

#include <cstdint>
#include <string>

#include "input_files.h"
#include "run_modes.h"

namespace rondel::cli {

enum class OutputFormat : std::uint8_t { kNone, kNpz, kNpy, kCsv, kJson, kWav, kFlac };

// kNone for an empty path. Throws Error, listing the formats, for any name that is not one of them.
[[nodiscard]] OutputFormat output_format_of(const std::string& path);

// Throws Error if the format cannot hold the outputs. An existing file is replaced only once the
// new one is whole.
void write_outputs(const std::string& path, const RunResult& result, const RunInputs& inputs);

}  // namespace rondel::cli
