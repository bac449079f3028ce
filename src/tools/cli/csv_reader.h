// Tables of numbers, as people and spreadsheets save them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "rondel/tensor.h"

namespace rondel::cli {

// What is left out is found from the file.
struct CsvHints {
  char decimal_mark = '\0';                  // '.' or ','.
  std::optional<std::int64_t> skip_lines{};  // The lines above the numbers.
  std::optional<std::int64_t> columns{};     // How many are expected. It only settles "1,5".
};

// Float64 of [rows, columns]. Titles and a header above the numbers, empty rows and columns, and a
// nameless first column that counts the rows are left out. Throws Error, naming the line, for
// anything else that is no number, and for a file that could be read in two ways.
[[nodiscard]] Tensor parse_csv(std::string_view text, const CsvHints& hints = {});

}  // namespace rondel::cli
