#include "table_columns.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "cell_kinds.h"
#include "refuse_input.h"

namespace rondel::cli {
namespace {

class ColumnChooser {
 public:
  using Row = CellGrid::Row;

  ColumnChooser(const CellGrid& grid, const TableOutline& outline)
      : grid_(grid), headers_(outline.headers), steps_(outline.steps) {
    for (const Row* row : steps_) {
      for (std::size_t column = 0; column < row->cells; ++column) {
        const std::string_view cell = grid.at(*row, column);
        if (cell.empty()) continue;
        if (column >= has_values_.size()) has_values_.resize(column + 1);
        if (column >= is_a_note_.size()) is_a_note_.resize(column + 1, true);
        has_values_[column] = true;
        is_a_note_[column] =
            is_a_note_[column] && (cell[0] < '0' || cell[0] > '9') && !looks_like_a_value(cell);
      }
    }
    width_ = has_values_.size();
    if (headers_.empty()) return;
    // Of two rows, the names are the one that names a time, or else the fuller, or else the first.
    const auto rank = [&](const Row* row) {
      return std::pair(classify_name(grid.at(*row, 0)) != TimeName::kNo, row->filled);
    };
    names_ = *std::ranges::max_element(headers_, {}, rank);
    // R writes no cell at all above the numbers of the rows.
    shift_ = names_->cells + 1 == width_ && counts_rows() ? 1 : 0;
    width_ = std::max(width_, names_->cells + shift_);
    has_values_.resize(width_);
  }

  [[nodiscard]] ColumnChoice choose(const std::vector<std::string>& wanted,
                                    std::span<const std::int64_t> widths) const {
    ColumnChoice choice;
    for (const std::string& name : wanted) choice.values.push_back(column_at(position_of(name)));
    if (!wanted.empty()) check_alignment();
    for (std::size_t position = 0; position < width_; ++position) {
      if (!has_values_[position]) continue;
      if (is_a_time(position)) {
        choice.times.push_back(column_at(position));
      } else if (wanted.empty()) {
        choice.values.push_back(column_at(position));
      }
    }
    // Words may be a feature that was never encoded, unless the model has all it needs without
    // them.
    std::vector<TableColumn> numbers = choice.values;
    std::erase_if(numbers, [&](const TableColumn& own) {
      return wanted.empty() && is_a_note_[own.position];
    });
    if (!numbers.empty() && std::ranges::count(widths, std::ssize(numbers)) > 0)
      choice.values = numbers;
    // A table has values, so its last column is one whatever its name.
    if (choice.values.empty()) {
      choice.values.push_back(choice.times.back());
      choice.times.pop_back();
    }
    std::vector<bool> is_taken(width_);
    for (const TableColumn& column : choice.values) is_taken[column.position] = true;
    for (std::size_t position = 0; position < width_; ++position) {
      if (!is_taken[position] && (has_values_[position] || !column_at(position).name.empty()))
        choice.left_out.push_back(column_at(position));
    }
    std::vector<std::size_t> clocks;
    for (const TableColumn& time : choice.times) {
      if (!is_taken[time.position] && (!time.name.empty() || !number_at(0, time.position)))
        clocks.push_back(time.position);
    }
    check_order(clocks);
    return choice;
  }

 private:
  [[nodiscard]] std::string_view name_in(const Row* header, std::size_t position) const {
    return header == nullptr || position < shift_ ? "" : grid_.at(*header, position - shift_);
  }
  [[nodiscard]] TableColumn column_at(std::size_t position) const {
    return {position, std::string(name_in(names_, position))};
  }
  [[nodiscard]] std::optional<double> number_at(std::size_t step, std::size_t position) const {
    return number_in(grid_.at(*steps_[step], position));
  }

  // Whether all the column's cells are numbers, and `holds` for each and the one before it.
  template <class Test>
  [[nodiscard]] bool each_pair(std::size_t position, const Test& holds) const {
    std::optional<double> before = number_at(0, position);
    for (std::size_t step = 1; before && step < steps_.size(); ++step) {
      const std::optional<double> own = number_at(step, position);
      if (own && !holds(*before, *own)) return false;
      before = own;
    }
    return before.has_value();
  }

  [[nodiscard]] bool counts_rows() const {
    return number_at(0, 0) == 1 && each_pair(0, [](double a, double b) { return b == a + 1; });
  }

  [[nodiscard]] bool is_a_time(std::size_t position) const {
    const std::string_view first = grid_.at(*steps_[0], position);
    if (is_time(first)) return true;
    TimeName named = TimeName::kNo;
    bool has_a_name = false;
    for (const Row* header : headers_) {
      const std::string_view name = name_in(header, position);
      // In a row of units, "h" or "ms" does not name the column.
      const TimeName own = classify_name(name);
      if (header == names_ || own > TimeName::kIfOrdered) named = std::max(named, own);
      has_a_name |= !name.empty();
    }
    if (position == 0 && names_ != nullptr && !has_a_name) return true;  // It is pandas' index.
    if (named == TimeName::kNo || named == TimeName::kYes) return named == TimeName::kYes;
    if (!number_in(first)) return !first.empty() && !looks_like_a_value(first);
    const auto are_whole = [](double a, double b) {
      return a == std::trunc(a) && b == std::trunc(b);
    };
    if (named == TimeName::kIfWhole && each_pair(position, are_whole)) return true;
    return (steps_.size() > 1 && each_pair(position, [](double a, double b) { return b > a; })) ||
           (steps_.size() > 2 && each_pair(position, [](double a, double b) { return b < a; }));
  }

  [[nodiscard]] std::size_t position_of(const std::string& wanted) const {
    for (const bool is_exact : {true, false}) {
      std::vector<std::size_t> found;
      for (std::size_t position = 0; position < width_; ++position) {
        const auto has_the_name = [&](const Row* header) {
          const std::string name(name_in(header, position));
          return is_exact ? name == wanted : strcasecmp(name.c_str(), wanted.c_str()) == 0;
        };
        if (std::ranges::any_of(headers_, has_the_name)) found.push_back(position);
      }
      if (found.size() == 1) return found[0];
      if (found.size() > 1) {
        refuse_input("--columns: columns {} and {} are both called {:?}, so give the number",
                     found[0] + 1, found[1] + 1, wanted);
      }
    }
    const double number = number_in(wanted).value_or(0);
    if (number >= 1 && number <= static_cast<double>(width_) && number == std::trunc(number))
      return static_cast<std::size_t>(number) - 1;
    std::vector<std::string> labels;
    for (std::size_t position = 0; position < std::min<std::size_t>(width_, 50); ++position)
      labels.push_back(column_at(position).label());
    refuse_input("--columns: expected one of {}{}, got {:?}", fmt::join(labels, ", "),
                 labels.size() < width_ ? "..." : "", wanted);
  }

  // A separator inside a note, or inside a name, would move other values under the wanted names.
  void check_alignment() const {
    if (names_ == nullptr) return;
    const std::size_t named = names_->cells + shift_;
    for (const Row* row : steps_) {
      bool differs = grid_.separator() == ' ' && row->cells != named;
      for (std::size_t column = named; column < row->cells; ++column)
        differs |= !grid_.at(*row, column).empty();
      if (differs) {
        refuse_input("line {} has {} cells, but the header on line {} has {}", row->line,
                     row->cells, names_->line, names_->cells);
      }
    }
  }

  struct Order {
    std::size_t rises = 0;
    std::vector<std::size_t> falls;  // The steps that are earlier than the one before.
  };

  // It is empty if the dates cannot be read in this way.
  [[nodiscard]] std::optional<Order> order_of(const std::vector<std::size_t>& clocks,
                                              bool day_first) const {
    Order order;
    std::vector<double> before;
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      std::vector<double> own;
      for (const std::size_t position : clocks) {
        const std::vector<double> part =
            time_order_of(grid_.at(*steps_[step], position), day_first);
        if (part.empty()) return std::nullopt;
        own.insert(own.end(), part.begin(), part.end());
      }
      if (step > 0 && own > before) ++order.rises;
      if (own < before) order.falls.push_back(step);
      before = std::move(own);
    }
    return order;
  }

  // The columns that say the most about time, with the largest unit first. Ids say the least.
  [[nodiscard]] std::vector<std::size_t> best_clocks(std::vector<std::size_t> clocks) const {
    constexpr std::array kUnits{"year", "month", "day", "hour", "minute", "second"};
    const auto unit_of = [&](std::size_t position) {
      const std::string name(name_in(names_, position));
      const auto is_it = [&](const char* unit) { return strcasecmp(name.c_str(), unit) == 0; };
      return std::ranges::find_if(kUnits, is_it) - kUnits.begin();
    };
    const auto is_no_date = [&](std::size_t at) { return !is_time(grid_.at(*steps_[0], at)); };
    if (!std::ranges::all_of(clocks, is_no_date)) std::erase_if(clocks, is_no_date);
    std::ranges::stable_sort(clocks, {}, unit_of);
    return clocks;
  }

  // A few falls are in order: clocks are put back, and hours start again each day.
  void check_order(std::vector<std::size_t> clocks) const {
    if (clocks.empty() || steps_.size() < 3) return;
    clocks = best_clocks(std::move(clocks));
    std::optional<Order> chosen;
    for (const bool day_first : {true, false}) {
      std::optional<Order> order = order_of(clocks, day_first);
      if (!order) continue;
      const bool is_backwards = order->rises == 0 && !order->falls.empty();
      if (!chosen || is_backwards || order->falls.size() < chosen->falls.size())
        chosen = std::move(order);
      if (is_backwards) break;
    }
    if (!chosen || chosen->falls.empty()) return;
    const std::size_t falls = chosen->falls.size();
    if (chosen->rises > 0 && (falls < 2 || 4 * falls <= steps_.size())) return;
    const Row& earlier = *steps_[chosen->falls[0] - 1];
    const Row& later = *steps_[chosen->falls[0]];
    refuse_input(
        "time runs backwards, from {:?} on line {} to {:?} on line {}: sort the rows with the "
        "oldest first",
        grid_.at(earlier, clocks[0]).substr(0, 40), earlier.line,
        grid_.at(later, clocks[0]).substr(0, 40), later.line);
  }

  const CellGrid& grid_;
  const std::vector<const Row*>& headers_;
  const std::vector<const Row*>& steps_;
  const Row* names_ = nullptr;
  std::size_t shift_ = 0;  // The columns in front of the header's first cell.
  std::size_t width_ = 0;
  std::vector<bool> has_values_;
  std::vector<bool> is_a_note_;  // Whether a column has only words.
};

}  // namespace

std::string TableColumn::label() const {
  return name.empty() ? fmt::to_string(position + 1) : fmt::format("{:?}", name.substr(0, 60));
}

ColumnChoice choose_columns(const CellGrid& grid, const TableOutline& outline,
                            const std::vector<std::string>& wanted,
                            std::span<const std::int64_t> widths) {
  return ColumnChooser(grid, outline).choose(wanted, widths);
}

}  // namespace rondel::cli
