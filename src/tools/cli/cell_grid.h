// A CSV file as rows of cells, which libcsv splits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rondel::cli {

// As a separator, this leaves each line as one cell.
inline constexpr char kNoSeparator = '\0';

class CellGrid {
 public:
  struct Row {
    std::int64_t line = 0;  // From 1.
    std::size_t first_cell = 0;
    std::size_t cells = 0;   // An empty line has none, and "," has two.
    std::size_t filled = 0;  // The cells that are not empty.
    bool is_comment = false;
  };

  // A space as the separator stands for any run of spaces. Throws Error for a quote that is never
  // closed, except in a comment or in the first `skipped_lines`.
  CellGrid(std::string_view text, char separator, std::int64_t skipped_lines = 0);

  [[nodiscard]] char separator() const noexcept { return separator_; }
  [[nodiscard]] const std::vector<Row>& rows() const noexcept { return rows_; }
  // The cell without quotes or padding. Past the row's end, cells are empty.
  [[nodiscard]] std::string_view at(const Row& row, std::size_t column) const;

 private:
  void add_cell(std::string_view cell);

  char separator_;
  std::vector<Row> rows_;
  std::string text_;                    // All the cells, one after another.
  std::vector<std::size_t> starts_{0};  // Where each cell starts in text_, and where the last ends.
};

// The separator that makes the most values of the last line with a digit. Earlier lines are no
// guide, since a title may hold anything.
[[nodiscard]] char separator_of(std::string_view text);

}  // namespace rondel::cli
