#include "csv_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "rondel/error.h"

namespace rondel::cli {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kLineEnds = "\r\n";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr char kNoSeparator = '\n';

template <class... Args>
[[noreturn]] void refuse_csv(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::kInvalidInput, fmt::format(format, std::forward<Args>(args)...));
}

bool has_any(std::string_view text, std::string_view characters) {
  return text.find_first_of(characters) != std::string_view::npos;
}
bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kDigits) == std::string_view::npos;
}

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view blank : {" ", "\t", "\xC2\xA0", "\x1A"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of(kLineEnds));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  return line;
}

// With either decimal mark.
std::optional<double> number_in(std::string_view cell) {
  std::string text(cell);
  std::ranges::replace(text, ',', '.');
  if (text.starts_with("\u2212")) text.replace(0, 3, "-");
  const std::size_t start = text.starts_with('+') && !text.starts_with("+-") ? 1 : 0;
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + start, end, value);
  return error == std::errc{} && stop == end ? std::optional(value) : std::nullopt;
}

struct CsvCell {
  std::size_t column;  // From 0.
  std::string_view text;
};

struct CsvRow {
  std::int64_t line = 0;
  std::vector<CsvCell> cells;  // Those that are not empty.
};

// Rather than like a title or a name: a number, one with something beside it, or a mark for none.
bool looks_like_a_value(const CsvCell& cell) {
  const std::string text(cell.text);
  for (const char* mark : {"NA", "N/A", "#N/A", "null", "None", "-", "?", "\"\""}) {
    if (strcasecmp(text.c_str(), mark) == 0) return true;
  }
  const auto digit_at = [&](std::size_t at) {
    return at < text.size() && is_digits({&text[at], 1});
  };
  const std::size_t mark = text.find_first_of(".,");
  const bool has_a_fraction = mark != std::string::npos && digit_at(mark - 1) && digit_at(mark + 1);
  const bool has_a_word = std::ranges::any_of(text, [](unsigned char c) {
    return c > 127 || (std::isalpha(c) != 0 && c != 'e' && c != 'E');
  });
  const bool starts_with_a_wide_digit = text >= "\uFF10" && text < "\uFF1A";
  return number_in(text) || (has_any(text, kDigits) && !has_a_word) || starts_with_a_wide_digit ||
         (has_a_fraction && (digit_at(0) || digit_at(text.size() - 1))) ||
         (text.starts_with('#') && has_any(text.substr(text.size() - 1), "!?"));
}

class RowScanner {
 public:
  // A space stands for any run of blanks.
  RowScanner(std::string_view text, char separator, std::int64_t first_line)
      : rest_(text),
        separator_(separator),
        stops_(std::string(kLineEnds) + separator + (separator == ' ' ? "\t" : "")),
        line_(first_line) {}

  // Passes over empty rows and comments. False at the end.
  bool next(CsvRow& row) {
    for (row.cells.clear(); row.cells.empty() && !rest_.empty(); ++line_) {
      row.line = line_;
      // This is how a lone column's missing value is told from an empty row.
      if (std::string_view ahead = rest_; ahead.starts_with("\"\"") && take_line(ahead).size() == 2)
        row.cells.push_back({0, rest_.substr(0, 2)});
      const bool is_comment = rest_.starts_with("# ") || rest_.starts_with("##");
      for (std::size_t column = 0; !is_comment; rest_.remove_prefix(1)) {
        const std::string_view cell = take_cell();
        if (!cell.empty()) row.cells.push_back({column, cell});
        if (!cell.empty() || separator_ != ' ') ++column;
        if (rest_.empty() || has_any(rest_.substr(0, 1), kLineEnds)) break;
      }
      take_line(rest_);
    }
    return !row.cells.empty();
  }

 private:
  std::string_view take_cell() {
    const std::size_t start = separator_ == ' ' ? 0 : rest_.find_first_not_of(' ');
    std::size_t close = 0;
    if (start < rest_.size() && rest_[start] == '"') {
      close = rest_.find('"', start + 1);
      while (close != std::string_view::npos && rest_.substr(close + 1).starts_with('"'))
        close = rest_.find('"', close + 2);
      if (close == std::string_view::npos) refuse_csv("line {}: a quote is never closed", line_);
      line_ += std::ranges::count(rest_.substr(0, close), '\n');
    }
    std::string_view cell = rest_.substr(0, rest_.find_first_of(stops_, close));
    rest_.remove_prefix(cell.size());
    cell = trimmed(cell);
    return close > 0 && cell.ends_with('"') ? trimmed(cell.substr(1, cell.size() - 2)) : cell;
  }

  std::string_view rest_;
  char separator_;
  std::string stops_;
  std::int64_t line_;
};

// From the last line with a digit, since titles may hold anything.
char separator_of(std::string_view text) {
  std::string_view last;
  while (!text.empty()) {
    const std::string_view line = trimmed(take_line(text));
    if (has_any(line, kDigits) && !line.starts_with('#')) last = line;
  }
  std::string outside;  // With a 0 for each quoted cell.
  for (bool quoted = false; const char c : last) {
    if (c == '"') quoted = !quoted;
    if (c == '"' || !quoted) outside += c == '"' ? '0' : c;
  }
  for (const char separator : {';', '|'}) {
    if (has_any(outside, {&separator, 1})) return separator;
  }
  // Blanks beside a comma are only padding.
  for (const char blank : {'\t', ' '}) {
    for (std::size_t at = outside.find(blank); at != std::string::npos;) {
      const std::size_t next = outside.find_first_not_of(" \t", at);
      if (next != std::string::npos && outside[next] != ',' &&
          !has_any({&outside[at - 1], 1}, ", "))
        return blank;
      at = outside.find(blank, next);
    }
  }
  return ',';
}

// Whether rows such as "1,5" are one number each rather than two.
bool commas_are_decimal(std::string_view text, std::int64_t first_line, const CsvHints& hints) {
  RowScanner scanner(text, ',', first_line);
  std::size_t header_cells = 0;
  CsvRow example;
  bool looks_decimal = false;
  for (CsvRow row; scanner.next(row);) {
    if (!number_in(row.cells[0].text)) {
      header_cells = row.cells.size();
      continue;
    }
    const std::string_view whole = row.cells[0].text;
    const std::string_view fraction = row.cells.back().text;
    if (row.cells.back().column > 1 || row.cells[0].column > 0 || has_any(whole, ".,"))
      return false;
    if (row.cells.size() == 1) continue;
    if (!is_digits(fraction.substr(0, fraction.find_first_of("eE")))) return false;
    looks_decimal |= whole == "-0" || (fraction.size() > 1 && fraction[0] == '0');
    if (example.cells.empty()) example = row;
  }
  if (example.cells.empty()) return false;
  if (hints.decimal_mark != '\0') return hints.decimal_mark == ',';
  if (looks_decimal) return true;
  if (header_cells == 2 || hints.columns == 2) return false;
  if (hints.columns == 1 && header_cells == 1) return true;
  refuse_csv(
      "line {}: {},{} could be two numbers or one with a decimal comma: give --decimal . or "
      "--decimal ,",
      example.line, example.cells[0].text.substr(0, 40), example.cells[1].text.substr(0, 40));
}

class TableReader {
 public:
  TableReader(const CsvHints& hints, char separator) : hints_(hints), separator_(separator) {}

  void add(const CsvRow& row) {
    if (first_.cells.empty()) {
      const auto is_number = [](const CsvCell& cell) { return number_in(cell.text).has_value(); };
      if (!hints_.skip_lines && !std::ranges::all_of(row.cells, is_number)) {
        header_ = row;
        return;
      }
      first_ = row;
      check_header();
    }
    for (const CsvCell& cell : row.cells) values_.push_back(read(row, cell));
    const auto [own, first] =
        std::ranges::mismatch(row.cells, first_.cells, {}, &CsvCell::column, &CsvCell::column);
    if (own == row.cells.end() && first == first_.cells.end()) return;
    const bool lacks =
        own == row.cells.end() || (first != first_.cells.end() && first->column < own->column);
    refuse_csv("line {} has no value in column {}, but line {} has{}",
               lacks ? row.line : first_.line, (lacks ? first : own)->column + 1,
               lacks ? first_.line : row.line,
               lacks ? "" : "; if the first is a title or a header, give --skip-lines");
  }

  Tensor finish() {
    if (first_.cells.empty()) {
      if (header_.cells.empty()) refuse_csv("expected rows of numbers, got none");
      for (const CsvCell& cell : header_.cells) (void)read(header_, cell);
    }
    if (comma_line_ > 0 && !comma_is_sure_) {
      refuse_csv(
          "line {}: the comma could be a decimal mark or part thousands: give --decimal , or "
          "save the numbers without it",
          comma_line_);
    }
    std::int64_t columns = std::ssize(first_.cells);
    const std::int64_t rows = std::ssize(values_) / columns;
    if (header_.cells.empty() && !hints_.skip_lines && columns > 1 && rows > 1 &&
        std::max(point_line_, comma_line_) > 0 && is_numbered(first_)) {
      refuse_csv(
          "line {} could be values or the numbers of the columns: give --skip-lines {} or "
          "--skip-lines {}",
          first_.line, first_.line - 1, first_.line);
    }
    if (has_index(rows, columns)) {
      std::int64_t kept = 0;
      for (std::int64_t i = 0; i < rows * columns; ++i) {
        if (i % columns > 0) values_[kept++] = values_[i];
      }
      values_.resize(rows * --columns);
    }
    return Tensor::copy_of({rows, columns}, values_);
  }

 private:
  static bool is_numbered(const CsvRow& row) {
    return std::ranges::all_of(
        row.cells, [](const CsvCell& cell) { return cell.text == std::to_string(cell.column); });
  }

  // The row above the numbers must not be a damaged one of them.
  void check_header() {
    if (header_.cells.size() < first_.cells.size() ||
        !std::ranges::any_of(header_.cells, looks_like_a_value))
      return;
    for (const CsvCell& cell : header_.cells) (void)read(header_, cell);
  }

  // As pandas and R write it: nameless, and counting from 0 or 1.
  [[nodiscard]] bool has_index(std::int64_t rows, std::int64_t columns) const {
    if (std::ssize(header_.cells) != columns - 1 || columns < 2 ||
        header_.cells[0].column != first_.cells[1].column || (values_[0] != 0 && values_[0] != 1)) {
      return false;
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      if (values_[row * columns] != values_[0] + static_cast<double>(row)) return false;
    }
    return true;
  }

  double read(const CsvRow& row, const CsvCell& cell) {
    const std::optional<double> value = number_in(cell.text);
    const auto refuse_cell = [&](std::string_view expected, std::string_view advice = "") {
      refuse_csv("line {}, column {}: expected {}, got {:?}{}", row.line, cell.column + 1, expected,
                 cell.text.substr(0, 40), advice);
    };
    if (!value) {
      const bool is_early = std::ssize(values_) < 4 * std::ssize(first_.cells);
      refuse_cell("a number", is_early ? "; if the numbers start later, give --skip-lines" : "");
    }
    const std::size_t comma = cell.text.find(',');
    if (has_any(cell.text, ".")) {
      if (hints_.decimal_mark == ',') refuse_cell("a decimal comma");
      if (comma_line_ > 0) refuse_cell(fmt::format("a decimal comma, as on line {}", comma_line_));
      if (point_line_ == 0) point_line_ = row.line;
    } else if (comma != std::string_view::npos) {
      if (hints_.decimal_mark == '.') refuse_cell("a decimal point");
      if (point_line_ > 0) refuse_cell(fmt::format("a decimal point, as on line {}", point_line_));
      if (comma_line_ == 0) comma_line_ = row.line;
      // Those who part thousands with commas do not part cells with semicolons.
      const bool could_be_thousands = cell.text.size() == comma + 4 && std::abs(*value) >= 1 &&
                                      std::abs(*value) < 1000 && separator_ != ';';
      comma_is_sure_ |= !could_be_thousands || hints_.decimal_mark == ',';
    }
    return value.value_or(0);
  }

  const CsvHints& hints_;
  char separator_;
  CsvRow header_;  // The last row above the numbers.
  CsvRow first_;
  std::vector<double> values_;
  std::int64_t point_line_ = 0;  // The first with that mark.
  std::int64_t comma_line_ = 0;
  bool comma_is_sure_ = false;
};

}  // namespace

Tensor parse_csv(std::string_view text, const CsvHints& hints) {
  if (has_any(text, std::string_view("\0", 1)))
    refuse_csv("expected text, got UTF-16 or binary data: save it as CSV in UTF-8");
  while (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::int64_t line = 1;
  for (; line <= hints.skip_lines.value_or(0) && !text.empty(); ++line) take_line(text);
  char separator = separator_of(text);
  if (separator == ',' && commas_are_decimal(text, line, hints)) separator = kNoSeparator;
  RowScanner scanner(text, separator, line);
  TableReader table(hints, separator);
  for (CsvRow row; scanner.next(row);) table.add(row);
  return table.finish();
}

}  // namespace rondel::cli
