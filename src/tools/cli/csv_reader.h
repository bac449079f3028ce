// Tables of numbers, as people and spreadsheets save them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rondel/tensor.h"

namespace rondel::cli {

// What is left out is found from the file.
struct CsvHints {
  char decimal_mark = '\0';                  // '.' or ','.
  std::optional<std::int64_t> skip_lines{};  // The lines above the numbers.
  std::vector<std::string> columns{};        // The ones to take, in this order.
  // The counts of columns that the model's input spells out, if it declares a shape. They only
  // settle doubts.
  std::optional<std::vector<std::int64_t>> widths{};
};

// A column of times or an index, as the file has it.
struct TimeColumn {
  std::string name;
  std::vector<std::string> cells;
};

struct Table {
  Tensor values;  // Float64 of [rows, columns].
  std::vector<TimeColumn> times;
  std::string summary;  // Tells the user which columns were taken and which were left out.
};

// Leaves out titles, headers, comments, empty columns, and columns of times or indices. Throws
// Error, naming the line, for any other cell that is no number, and for a file that could be read
// in two ways.
[[nodiscard]] Table parse_csv(std::string_view text, const CsvHints& hints = {});

}  // namespace rondel::cli
