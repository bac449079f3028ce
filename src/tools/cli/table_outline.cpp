#include "table_outline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <string>

#include "cell_kinds.h"
#include "refuse_input.h"

namespace rondel::cli {
namespace {

class Outliner {
 public:
  using Row = CellGrid::Row;

  Outliner(const CellGrid& grid, std::optional<std::int64_t> skipped_lines)
      : grid_(grid), skipped_lines_(skipped_lines) {
    for (const Row& row : grid.rows()) {
      if (row.filled > 0 && !row.is_comment && row.line > skipped_lines.value_or(0))
        filled_.push_back(&row);
    }
    if (filled_.empty()) refuse_input("expected rows of numbers, got none");
    const auto last = std::find_if(filled_.rbegin(), filled_.rend(),
                                   [&](const Row* row) { return has_a_number(*row); });
    example_ = last != filled_.rend() ? *last : filled_.back();
    for (std::size_t column = 0; column < example_->cells; ++column) {
      const std::string_view cell = grid.at(*example_, column);
      kinds_.push_back(number_in(cell) ? Kind::kNumber : is_time(cell) ? Kind::kTime : Kind::kText);
    }
  }

  [[nodiscard]] TableOutline outline() const {
    TableOutline outline;
    outline.steps.assign(filled_.begin() + (skipped_lines_ ? 0 : first_step()), filled_.end());
    outline.headers = headers_above(*outline.steps[0]);
    check_for_missing_steps(outline);
    if (!skipped_lines_ && outline.headers.empty()) check_first_step(outline.steps);
    return outline;
  }

 private:
  enum class Kind : std::uint8_t { kText, kNumber, kTime };

  [[nodiscard]] Kind kind_of_column(std::size_t column) const {
    return column < kinds_.size() ? kinds_[column] : Kind::kText;
  }

  [[nodiscard]] bool has_a_number(const Row& row) const {
    for (std::size_t column = 0; column < row.cells; ++column) {
      if (number_in(grid_.at(row, column))) return true;
    }
    return false;
  }

  // Whether the cells from `start` on are 0, 1, 2 and so on, as pandas names columns by default.
  [[nodiscard]] bool counts_columns(const Row& row, std::size_t start, int from = 0) const {
    std::size_t column = start;
    while (grid_.at(row, column) == std::to_string(from + static_cast<int>(column - start)))
      ++column;
    return column > start &&
           column - start + (start > 0 && !grid_.at(row, 0).empty()) == row.filled;
  }

  // Such numbers can be no step if the cell in front of them is the corner above an index.
  [[nodiscard]] bool is_a_numbered_header(const Row& row) const {
    const std::string_view corner = grid_.at(row, 0);
    return &row != example_ && counts_columns(row, 1) && !grid_.at(*example_, 0).empty() &&
           (corner.empty() || (kind_of_column(0) == Kind::kTime && !looks_like_a_value(corner)));
  }

  [[nodiscard]] bool is_a_whole_step(const Row& row) const {
    for (std::size_t column = 0; column < row.cells; ++column) {
      const std::string_view cell = grid_.at(row, column);
      if (kind_of_column(column) != Kind::kText && !cell.empty() && !number_in(cell) &&
          !is_time(cell))
        return false;
    }
    return has_a_number(row) && !is_a_numbered_header(row);
  }

  [[nodiscard]] bool could_be_a_step(const Row& row) const {
    if (is_a_numbered_header(row)) return false;
    std::size_t values = 0;
    for (std::size_t column = 0; column < row.cells; ++column) {
      const std::string_view cell = grid_.at(row, column);
      if (number_in(cell) || (kind_of_column(column) == Kind::kTime && is_time(cell))) return true;
      values += !cell.empty() && looks_like_a_value(cell) ? 1 : 0;
    }
    return 2 * values > row.filled;
  }

  // Damaged rows above the first whole one are steps too, so that reading them names their fault.
  [[nodiscard]] std::size_t first_step() const {
    std::size_t first = 0;
    while (filled_[first] != example_ && !is_a_whole_step(*filled_[first])) ++first;
    const auto is_wide = [&](std::size_t at) { return filled_[at]->filled >= example_->filled; };
    std::size_t names = 0;
    while (names < first && (!is_wide(names) || could_be_a_step(*filled_[names]))) ++names;
    while (first > 0 && could_be_a_step(*filled_[first - 1]) &&
           (is_wide(first - 1) || names < first))
      --first;
    return first;
  }

  [[nodiscard]] std::vector<const Row*> headers_above(const Row& first) const {
    std::vector<const Row*> headers;
    const Row* last_skipped = nullptr;
    for (const Row& row : std::span(grid_.rows().data(), &first)) {
      // An index has no name. Above two columns, one cell on the left is a title.
      const bool lacks_one_name =
          row.filled + 1 == example_->filled && (row.filled > 1 || grid_.at(row, 0).empty());
      if (row.filled == 0 || (row.filled < example_->filled && !lacks_one_name)) continue;
      if (could_be_a_step(row)) {
        if (skipped_lines_ && !row.is_comment) last_skipped = &row;
        continue;
      }
      if (!headers.empty() && row.is_comment && !headers.back()->is_comment) continue;
      if (!headers.empty() && headers.back() + 1 != &row) headers.clear();
      if (headers.size() == 2) headers.erase(headers.begin());
      headers.push_back(&row);
    }
    if (headers.empty() && last_skipped != nullptr) headers.push_back(last_skipped);
    return headers;
  }

  // An empty line among rows of several cells is no step, since it lacks their separators.
  void check_for_missing_steps(const TableOutline& outline) const {
    const bool follows_a_header =
        !skipped_lines_ && !outline.headers.empty() && !outline.headers.back()->is_comment;
    const Row* start = follows_a_header ? outline.headers.back() : outline.steps[0];
    for (const Row& row : std::span(start, outline.steps.back())) {
      if (row.filled > 0 || row.is_comment || (row.cells < 2 && example_->cells > 1)) continue;
      refuse_input("line {} has no values, so a step may be missing: fill it in or delete the line",
                   row.line);
    }
  }

  void check_first_step(const std::vector<const Row*>& steps) const {
    const Row& first = *steps[0];
    if (steps.size() < 2) return;
    // Many signals start at 0 or at 1,2,3, so those are in doubt only if written unlike the rest.
    const auto has_only_fractions = [&](const Row* row) {
      for (std::size_t column = 0; column < first.filled; ++column) {
        if (grid_.at(*row, column).find_first_of(".,") == std::string_view::npos) return false;
      }
      return true;
    };
    const bool is_from_zero = counts_columns(first, 0);
    const double start = number_in(grid_.at(first, 0)).value_or(0);
    const bool counts = is_from_zero || (first.filled > 1 && std::abs(start) < 1e9 &&
                                         counts_columns(first, 0, static_cast<int>(start)));
    const bool is_usual = is_from_zero && first.filled > 1;
    if (!is_usual && !(counts && std::all_of(steps.begin() + 1, steps.end(), has_only_fractions)))
      return;
    refuse_input(
        "line {} could be values or the numbers of the columns: give --skip-lines {} or "
        "--skip-lines {}",
        first.line, first.line - 1, first.line);
  }

  const CellGrid& grid_;
  std::optional<std::int64_t> skipped_lines_;
  std::vector<const Row*> filled_;  // The rows that could be steps.
  const Row* example_;              // The last row with a number, which shows what a step is like.
  std::vector<Kind> kinds_;         // What each of its cells is.
};

}  // namespace

TableOutline outline_of(const CellGrid& grid, std::optional<std::int64_t> skipped_lines) {
  return Outliner(grid, skipped_lines).outline();
}

}  // namespace rondel::cli
