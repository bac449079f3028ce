#pragma once

#include <string>

#include "input_files.h"
#include "run_modes.h"

namespace rondel::cli {

// Writes the one output that is samples, at the model's rate. A WAV file has float samples and a
// FLAC file 24-bit ones. Throws Error if no output or several could be meant, and rather than clip.
void write_audio(const std::string& path, const RunResult& result, const RunInputs& inputs,
                 bool as_flac);

}  // namespace rondel::cli
