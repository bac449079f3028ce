#pragma once

#include <string>

#include "input_files.h"
#include "run_modes.h"

namespace rondel::cli {

// Writes a header, and a row for each item of the outputs. Where the rows follow a signal, each
// starts with its time: a recording's seconds, or a table's own time columns. Throws Error unless
// the outputs have equally many rows.
void write_csv(const std::string& path, const RunResult& result, const InputFiles& inputs);

}  // namespace rondel::cli
