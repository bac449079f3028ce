// The inputs of `rondel run`, from the files that it is given. An Error names the file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "csv_reader.h"
#include "rondel/session.h"

namespace rondel::cli {

struct InputFile {
  enum class Kind : std::uint8_t {
    kArray,    // It has a shape of its own.
    kSignal,   // Rows of channels, from a recording or a table.
    kLiteral,  // One such row, which stood in place of a path.
  };

  Kind kind = Kind::kArray;
  Tensor values;
  int rate = 0;                     // For a recording, the rows in a second.
  std::vector<TimeColumn> times{};  // For a table, when each row is.

  [[nodiscard]] bool is_audio() const { return rate > 0; }
  [[nodiscard]] bool is_table() const { return kind == Kind::kSignal && rate == 0; }
};
using InputFiles = std::map<std::string, InputFile>;

struct InputFlags {
  std::string archive;               // A .npz file of inputs by name, or empty.
  std::vector<std::string> named;    // Each is NAME=FILE or NAME=NUMBER, and overrides the archive.
  std::vector<std::string> columns;  // Each is a list for every table, or INPUT=LIST for one.
  CsvHints csv;
  std::optional<int> rate;
};

struct RunInputs {
  InputFiles files;  // Recordings have the model's rate and channels.
  std::vector<std::string> paths;
  std::optional<int> rate;  // The model's, if it was given or needed.
};

// The content of a file tells whether it is an array or a recording, and a table is known by its
// extension. It says on standard error what it took from each table and did to each recording. The
// model's rate is needed for any recording, and if `needs_rate`.
[[nodiscard]] RunInputs read_inputs(const InputFlags& flags, const Model& model,
                                    const Limits& limits, bool needs_rate);

// Splits NAME=REST. Both may hold '=', so a split that gives one of the names comes first. Throws
// Error, starting with `usage`, if there is no '='.
[[nodiscard]] std::pair<std::string, std::string> split_at_name(
    const std::string& argument, const std::vector<TensorInfo>& inputs, const char* usage);

// For a name that is not among `inputs`, the result takes `given` as it is.
[[nodiscard]] TensorInfo declaration_of(const std::vector<TensorInfo>& inputs,
                                        const std::string& name, const Tensor& given);

// In lower case, and with its dot.
[[nodiscard]] std::string extension_of(const std::string& path);

}  // namespace rondel::cli
