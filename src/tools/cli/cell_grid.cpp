#include "cell_grid.h"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <new>
#include <utility>

#include "cell_kinds.h"
#include "rondel/error.h"

namespace rondel::cli {
namespace {

// The last two blanks are the no-break space and the mark that DOS puts at a file's end.
std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view blank : {" ", "\t", "\xC2\xA0", "\x1A"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

// Python's csv module writes the first of these line ends on Windows.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  for (const std::string_view end : {"\r\r\n", "\r\n", "\r", "\n"}) {
    if (!text.starts_with(end)) continue;
    text.remove_prefix(end.size());
    break;
  }
  return line;
}

bool is_a_comment(std::string_view line) {
  return line.starts_with("# ") || line.starts_with("##");
}

}  // namespace

CellGrid::CellGrid(std::string_view text, char separator, std::int64_t skipped_lines)
    : separator_(separator) {
  csv_parser parser{};
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);
  csv_set_blk_size(&parser, text.size() + 2);  // Its buffer would otherwise grow by small steps.
  struct Progress {
    CellGrid& grid;
    bool row_is_open = false;
  } progress{*this};
  const auto on_cell = [](void* cell, std::size_t size, void* own) {
    static_cast<Progress*>(own)->grid.add_cell(trimmed({static_cast<const char*>(cell), size}));
  };
  const auto on_row = [](int /*end*/, void* own) {
    static_cast<Progress*>(own)->row_is_open = false;
  };
  // libcsv counts no lines, so it gets one at a time.
  for (std::int64_t number = 1; !text.empty(); ++number) {
    std::string_view line = take_line(text);
    if (!progress.row_is_open) {
      rows_.push_back({number, starts_.size() - 1, 0, 0, is_a_comment(line)});
      if (rows_.back().is_comment) line.remove_prefix(2);
      // This is how pandas writes a missing value in a table of one column.
      if (line == "\"\"") add_cell(line);
      if (line == "\"\"" || (trimmed(line).empty() && line.find(separator) == line.npos)) continue;
      progress.row_is_open = true;
    }
    for (const std::string_view piece : {line, std::string_view("\n")}) {
      if (csv_parse(&parser, piece.data(), piece.size(), on_cell, on_row, &progress) < piece.size())
        throw std::bad_alloc();
    }
    if (progress.row_is_open && (rows_.back().is_comment || number <= skipped_lines))
      csv_fini(&parser, on_cell, on_row, &progress);
  }
  if (progress.row_is_open) {
    throw Error(ErrorCode::kInvalidInput,
                fmt::format("line {}: a quote is never closed", rows_.back().line));
  }
}

void CellGrid::add_cell(std::string_view cell) {
  if (cell.empty() && separator_ == ' ') return;
  starts_.push_back(text_.append(cell).size());
  ++rows_.back().cells;
  rows_.back().filled += cell.empty() ? 0 : 1;
}

std::string_view CellGrid::at(const Row& row, std::size_t column) const {
  if (column >= row.cells) return {};
  const std::size_t cell = row.first_cell + column;
  return std::string_view(text_).substr(starts_[cell], starts_[cell + 1] - starts_[cell]);
}

char separator_of(std::string_view text) {
  std::string_view last;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (line.find_first_of("0123456789") != line.npos && !is_a_comment(line)) last = line;
  }
  char best = ',';
  std::pair<std::int64_t, std::int64_t> best_score{-1, 0};
  for (const char separator : {';', '|', '\t', ',', ' '}) {
    const CellGrid grid(last, separator, 1);
    if (grid.rows().empty() || grid.rows()[0].cells < 2) continue;
    const CellGrid::Row& row = grid.rows()[0];
    std::int64_t values = 0;
    for (std::size_t column = 0; column < row.cells; ++column)
      values += number_in(grid.at(row, column)) || is_time(grid.at(row, column)) ? 1 : 0;
    const std::pair score(values, values - static_cast<std::int64_t>(row.filled));
    // Dates and notes have spaces too, and a tab may only pad a line.
    const bool is_doubtful = separator == ' ' ? score.second < 0 && best_score.first > 0
                                              : separator == '\t' && row.filled < 2 && values == 0;
    if (is_doubtful || score <= best_score) continue;
    best = separator;
    best_score = score;
  }
  return best;
}

}  // namespace rondel::cli
