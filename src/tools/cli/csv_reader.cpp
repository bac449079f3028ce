#include "csv_reader.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <cmath>

#include "cell_grid.h"
#include "cell_kinds.h"
#include "refuse_input.h"
#include "table_columns.h"
#include "table_outline.h"

namespace rondel::cli {
namespace {

bool takes_width(const CsvHints& hints, std::int64_t columns) {
  return hints.widths && std::ranges::count(*hints.widths, columns) > 0;
}

// Whether rows such as "1,5" are one number each rather than two.
bool commas_are_decimal(const CellGrid& grid, const CsvHints& hints) {
  std::size_t header_cells = 0;
  const CellGrid::Row* example = nullptr;
  bool looks_decimal = false;
  for (const CellGrid::Row& row : grid.rows()) {
    const std::string_view whole = grid.at(row, 0);
    const std::string_view fraction = grid.at(row, 1);
    if (row.filled == 0) continue;
    if (row.is_comment || row.line <= hints.skip_lines.value_or(0) || !number_in(whole)) {
      if (example == nullptr) header_cells = row.cells;
      continue;
    }
    const std::string_view digits = fraction.substr(0, fraction.find_first_of("eE"));
    if (row.filled > (fraction.empty() ? 1 : 2) || whole.find_first_of(".,") != whole.npos ||
        digits.find_first_not_of("0123456789") != digits.npos)
      return false;
    if (fraction.empty()) continue;
    if (!number_in(fraction)) return false;
    looks_decimal |= whole == "-0" || (digits.size() > 1 && digits[0] == '0');
    if (example == nullptr) example = &row;
  }
  if (example == nullptr) return false;
  if (hints.decimal_mark != '\0') return hints.decimal_mark == ',';
  const bool looks_like_two = header_cells >= 2 || hints.columns.size() == 2;
  if (looks_decimal != looks_like_two) return looks_decimal;
  if (!looks_decimal && takes_width(hints, 2)) return false;
  if (!looks_decimal && takes_width(hints, 1) && header_cells == 1) return true;
  refuse_input(
      "line {}: {},{} could be two numbers or one with a decimal comma: give --decimal . or "
      "--decimal ,",
      example->line, grid.at(*example, 0).substr(0, 40), grid.at(*example, 1).substr(0, 40));
}

// Reads the cells of the steps, and holds them all to one decimal mark.
class StepReader {
 public:
  using Row = CellGrid::Row;

  StepReader(const CellGrid& grid, const std::vector<const Row*>& steps, char decimal_mark)
      : grid_(grid), steps_(steps), decimal_mark_(decimal_mark) {}

  // A row of totals has no time, so this keeps one from becoming a step.
  [[nodiscard]] std::string time_at(const Row& row, const TableColumn& column) const {
    std::string cell(filled_cell(row, column));
    const std::string_view first = grid_.at(*steps_[0], column.position);
    const bool is_unlike_the_first =
        number_in(first) ? !number_in(cell) : !is_time(cell) && is_time(first);
    if (is_unlike_the_first || strncasecmp(cell.c_str(), "total", 5) == 0)
      refuse_cell(row, column, "a time or an index");
    return cell;
  }

  [[nodiscard]] double value_at(const Row& row, const TableColumn& column) {
    const std::string_view cell = filled_cell(row, column);
    const std::optional<double> value = number_in(cell);
    if (!value || std::isnan(*value)) refuse_cell(row, column, "a number", advice_for(row, column));
    const auto refuse_mark = [&](std::string_view mark, std::int64_t line) {
      refuse_cell(row, column,
                  fmt::format("a decimal {}{}", mark,
                              line > 0 ? fmt::format(", as on line {}", line) : ""));
    };
    if (cell.find('.') != cell.npos) {
      if (decimal_mark_ == ',' || comma_line_ > 0) refuse_mark("comma", comma_line_);
      if (point_line_ == 0) point_line_ = row.line;
    } else if (const std::size_t comma = cell.find(','); comma != cell.npos) {
      if (decimal_mark_ == '.' || point_line_ > 0) refuse_mark("point", point_line_);
      if (comma_line_ == 0) comma_line_ = row.line;
      // Those who part thousands with commas do not part cells with semicolons.
      const bool could_be_thousands = cell.size() == comma + 4 && std::abs(*value) >= 1 &&
                                      std::abs(*value) < 1000 && grid_.separator() != ';';
      comma_is_sure_ |= !could_be_thousands || decimal_mark_ == ',';
    }
    return *value;
  }

  void finish() const {
    if (comma_line_ == 0 || comma_is_sure_) return;
    refuse_input(
        "line {}: the comma could be a decimal mark or part thousands: give --decimal , or save "
        "the numbers without it",
        comma_line_);
  }

 private:
  [[nodiscard]] std::string_view filled_cell(const Row& row, const TableColumn& column) const {
    const std::string_view cell = grid_.at(row, column.position);
    if (!cell.empty()) return cell;
    const auto other = std::ranges::find_if(
        steps_, [&](const Row* step) { return !grid_.at(*step, column.position).empty(); });
    if (other == steps_.end()) refuse_input("column {} has no values", column.label());
    refuse_input(
        "line {} has no value in column {}, but line {} has{}", row.line, column.position + 1,
        (*other)->line,
        &row == steps_[0] ? "; if the first is a title or a header, give --skip-lines" : "");
  }

  [[nodiscard]] std::string_view advice_for(const Row& row, const TableColumn& column) const {
    const auto has_a_number = [&](const Row* step) {
      return number_in(grid_.at(*step, column.position)).has_value();
    };
    if (steps_.size() > 1 && std::ranges::none_of(steps_, has_a_number))
      return "; to leave that column out, name the others with --columns";
    return row.line < steps_[0]->line + 4 ? "; if the numbers start later, give --skip-lines" : "";
  }

  [[noreturn]] void refuse_cell(const Row& row, const TableColumn& column,
                                std::string_view expected, std::string_view advice = "") const {
    refuse_input("line {}, column {}: expected {}, got {:?}{}", row.line, column.position + 1,
                 expected, grid_.at(row, column.position).substr(0, 40), advice);
  }

  const CellGrid& grid_;
  const std::vector<const Row*>& steps_;
  char decimal_mark_;
  std::int64_t point_line_ = 0;  // The first line with that mark.
  std::int64_t comma_line_ = 0;
  bool comma_is_sure_ = false;
};

// A time column may have any name, or none. Unless the model asks for exactly this many columns,
// it would pass unseen as one more row of the batch.
void check_for_a_hidden_time(const std::vector<double>& values, const ColumnChoice& choice,
                             const CsvHints& hints) {
  const std::size_t columns = choice.values.size();
  const auto is_dated = [](const TableColumn& time) { return !time.name.empty(); };
  if (!hints.widths || !hints.columns.empty() || takes_width(hints, std::ssize(choice.values)) ||
      columns < 2 || values.size() < 3 * columns || std::ranges::any_of(choice.times, is_dated))
    return;
  // Times have gaps, and those from a clock are not quite evenly spaced. Three values often rise by
  // chance, so then they must be even.
  const double step = values[columns] - values[0];
  const bool is_short = values.size() < 4 * columns;
  for (std::size_t at = columns; at < values.size(); at += columns) {
    const double rise = values[at] - values[at - columns];
    if (!(rise > 0) || (is_short && !(std::abs(rise - step) < step / 4))) return;
  }
  refuse_input(
      "column {} rises in every row, so it could be a time or values: name the values with "
      "--columns",
      choice.values[0].label());
}

std::string labels_of(const std::vector<TableColumn>& columns) {
  constexpr std::size_t kListed = 24;
  std::string text = columns.size() == 1 ? "column " : "columns ";
  for (std::size_t i = 0; i < std::min(columns.size(), kListed); ++i)
    text += (i > 0 ? ", " : "") + columns[i].label();
  return columns.size() > kListed ? fmt::format("{} and {} more", text, columns.size() - kListed)
                                  : text;
}

}  // namespace

Table parse_csv(std::string_view text, const CsvHints& hints) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.find('\0') != text.npos)
    refuse_input("expected text, got UTF-16 or binary data: save it as CSV in UTF-8");
  while (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  CellGrid grid(text, separator_of(text), hints.skip_lines.value_or(0));
  if (grid.separator() == ',' && commas_are_decimal(grid, hints))
    grid = CellGrid(text, kNoSeparator, hints.skip_lines.value_or(0));
  const TableOutline outline = outline_of(grid, hints.skip_lines);
  const ColumnChoice choice = choose_columns(grid, outline, hints.columns,
                                             hints.widths.value_or(std::vector<std::int64_t>{}));

  Table table;
  for (const TableColumn& time : choice.times) table.times.push_back({time.name, {}});
  std::vector<double> values;
  StepReader reader(grid, outline.steps, hints.decimal_mark);
  for (const CellGrid::Row* row : outline.steps) {
    for (std::size_t i = 0; i < choice.times.size(); ++i)
      table.times[i].cells.push_back(reader.time_at(*row, choice.times[i]));
    for (const TableColumn& column : choice.values) values.push_back(reader.value_at(*row, column));
  }
  reader.finish();
  check_for_a_hidden_time(values, choice, hints);
  table.values = Tensor::copy_of({std::ssize(outline.steps), std::ssize(choice.values)}, values);
  table.summary = fmt::format("took {} rows of {}", outline.steps.size(), labels_of(choice.values));
  if (!choice.left_out.empty()) table.summary += ", and left out " + labels_of(choice.left_out);
  return table;
}

}  // namespace rondel::cli
