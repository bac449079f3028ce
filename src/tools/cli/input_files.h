// What `--input` may name. An Error names the file.
#pragma once

#include <string>

#include "csv_reader.h"
#include "rondel/session.h"

namespace rondel::cli {

struct InputFile {
  enum class Kind : std::uint8_t {
    kArray,    // It has a shape of its own.
    kSignal,   // Rows of channels, from audio or a table.
    kLiteral,  // One such row, which stood in place of a path.
  };

  Kind kind = Kind::kArray;
  Tensor values;
  int rate = 0;  // For audio, the rows in a second.
};

// A .npy file, from a .npz the array called `name` or else its only one, or audio: the content
// tells which. A table is known by its extension. If there is no such file, `path` may be a number.
[[nodiscard]] InputFile read_input(const std::string& path, const std::string& name,
                                   const CsvHints& hints);

// For a name that the session does not list, one that takes `given` as it is.
[[nodiscard]] TensorInfo declaration_of(const Session& session, const std::string& name,
                                        const Tensor& given);

// In any letter case.
[[nodiscard]] bool has_extension(const std::string& path,
                                 std::initializer_list<const char*> extensions);

}  // namespace rondel::cli
