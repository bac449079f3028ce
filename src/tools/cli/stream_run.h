// `rondel run --stream`: a long signal through a model, piece by piece.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "csv_writer.h"
#include "input_files.h"
#include "rondel/session.h"

namespace rondel::cli {

// Frame k has the rows from k · hop - context up to k · hop + size.
struct Framing {
  std::optional<std::int64_t> size;
  std::optional<std::int64_t> hop;
  std::int64_t context = 0;
};

struct StreamedOutput : CsvColumns {
  bool runs_along_time = true;  // Or else it is as of the end.
};

struct StreamRun {
  std::vector<StreamedOutput> outputs;  // In the model's order.
  std::optional<double> seconds_a_row{};
};

// It shows its progress on standard error.
[[nodiscard]] StreamRun run_stream(const Session& session, Stream stream,
                                   const std::map<std::string, InputFile>& files,
                                   const Framing& framing, std::optional<std::int64_t> time_axis);

}  // namespace rondel::cli
