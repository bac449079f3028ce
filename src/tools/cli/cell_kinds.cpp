#include "cell_kinds.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <initializer_list>
#include <string>

namespace rondel::cli {
namespace {

using Words = std::initializer_list<std::string_view>;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return byte > 127 || std::isalpha(byte) != 0;
}
bool is_among(std::string_view word, Words words) {
  return std::ranges::find(words, word) != words.end();
}

// A cell as a pattern, in which `d` is one or two digits, `y` four, `n` any other count of them,
// `M` a month's name and `w` any other word. Spaces are left out and other characters stay.
struct CellParts {
  std::string pattern;
  std::vector<double> numbers;
  std::vector<std::string> words;  // In lower case.
  double month = 0;
};

int month_named(std::string_view word) {
  constexpr std::array<std::string_view, 12> kMonths{
      "january", "february", "march",     "april",   "may",      "june",
      "july",    "august",   "september", "october", "november", "december"};
  for (int month = 0; month < 12 && word.size() >= 3; ++month) {
    if (kMonths[month].starts_with(word)) return month + 1;
  }
  return 0;
}

CellParts parts_of(std::string_view cell) {
  CellParts parts;
  for (std::size_t at = 0; at < cell.size();) {
    const std::size_t start = at;
    if (is_digit(cell[at])) {
      double& number = parts.numbers.emplace_back(0);
      for (; at < cell.size() && is_digit(cell[at]); ++at) number = number * 10 + (cell[at] - '0');
      parts.pattern += at - start <= 2 ? 'd' : (at - start == 4 ? 'y' : 'n');
    } else if (is_letter(cell[at])) {
      std::string& word = parts.words.emplace_back();
      for (; at < cell.size() && is_letter(cell[at]); ++at)
        word += static_cast<char>(std::tolower(static_cast<unsigned char>(cell[at])));
      const int month = month_named(word);
      if (month > 0) parts.month = month;
      parts.pattern += month > 0 ? 'M' : 'w';
    } else if (cell[at++] != ' ') {
      parts.pattern += cell[start];
    }
  }
  return parts;
}

bool starts_like(const CellParts& parts, Words patterns) {
  return std::ranges::any_of(patterns,
                             [&](auto start) { return parts.pattern.starts_with(start); });
}
bool has_the_year_first(const CellParts& parts) {
  return starts_like(parts, {"y-d", "y/d", "y.d.d", "ywd", "y-wd"});
}
bool has_the_year_third(const CellParts& parts) {
  return starts_like(parts, {"d/d/y", "d/d/d", "d-d-y", "d-d-d", "d.d.y", "d.d.d"});
}

}  // namespace

std::optional<double> number_in(std::string_view cell) {
  if (cell.ends_with(',')) return std::nullopt;
  std::string text(cell);
  std::ranges::replace(text, ',', '.');
  if (text.starts_with("\u2212")) text.erase(0, 2).front() = '-';  // The minus sign has 3 bytes.
  const std::size_t start = text.starts_with('+') && !text.starts_with("+-") ? 1 : 0;
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + start, end, value);
  return error == std::errc{} && stop == end ? std::optional(value) : std::nullopt;
}

bool is_time(std::string_view cell) {
  const CellParts parts = parts_of(cell);
  if (parts.numbers.empty() || number_in(cell)) return false;
  const bool has_a_clock = parts.pattern.find("d:d") != std::string::npos;
  // The last patterns are months, quarters, and dates with a month's name in another language.
  return parts.month > 0 || (has_a_clock && is_digit(cell[0])) || has_the_year_first(parts) ||
         has_the_year_third(parts) ||
         starts_like(parts, {"d/y", "d-y", "wdy", "dwy", "d.wy", "d-w-", "wd,y"});
}

bool looks_like_a_value(std::string_view cell) {
  if (cell >= "\uFF10" && cell < "\uFF1A") return true;  // It starts with a full-width digit.
  const CellParts parts = parts_of(cell);
  if (parts.numbers.empty() && !number_in(cell)) {
    std::string letters;
    for (const std::string& word : parts.words) letters += word;
    return is_among(letters, {"na", "null", "none", "missing"}) ||
           is_among(cell, {"-", "--", "?", "\"\""}) ||
           (cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?')));
  }
  std::string retyped(cell);
  std::ranges::replace_if(
      retyped, [](char c) { return c == 'O' || c == 'o' || c == 'l'; }, '0');
  // "0.5 V" and "about 0.5" are values, but "PM2.5" is a name.
  const std::string_view first = cell.substr(0, cell.find_first_not_of("+-0123456789.,"));
  const std::string_view last = cell.substr(cell.rfind(' ') + 1);
  const auto is_a_fraction = [](std::string_view text) {
    return text.find_first_of(".,") != std::string_view::npos && number_in(text);
  };
  return parts.words.empty() || number_in(cell) || (is_digit(cell[0]) && number_in(retyped)) ||
         is_time(cell) || is_a_fraction(first) || is_a_fraction(last) ||
         (cell.starts_with('#') && cell.ends_with('!'));
}

std::vector<double> time_order_of(std::string_view cell, bool day_first) {
  if (const auto number = number_in(cell)) return {*number};
  CellParts parts = parts_of(cell);
  std::vector<double>& order = parts.numbers;
  std::size_t hour = 3;
  if (parts.month > 0) {
    if (starts_like(parts, {"My", "M-y"})) return {order[0], parts.month};
    if (!starts_like(parts, {"dMy", "d-M-", "d.My", "Md,y", "Mdy"}) || order.size() < 2) return {};
    std::swap(order[0], order[1]);
    order.insert(order.begin() + 1, parts.month);
  } else if (has_the_year_third(parts)) {
    if (!day_first) std::swap(order[0], order[1]);
    std::swap(order[0], order[2]);
    if (order[1] > 12) return {};
  } else if (starts_like(parts, {"d:d"})) {
    hour = 0;
  } else if (!has_the_year_first(parts)) {
    return {};
  }
  for (const std::string& word : parts.words) {
    if (hour < order.size() && is_among(word, {"am", "pm"}))
      order[hour] = (order[hour] == 12 ? 0 : order[hour]) + (word == "pm" ? 12 : 0);
  }
  return order;
}

TimeName classify_name(std::string_view name) {
  const CellParts parts = parts_of(name.substr(0, name.find_first_of("([")));
  const std::vector<std::string>& words = parts.words;
  if (words.empty()) return name == "#" ? TimeName::kIfOrdered : TimeName::kNo;
  const auto names_a_time = [](std::string_view word) {
    return is_among(word, {"time", "timestamp", "timestep", "date", "datetime"});
  };
  const auto is_a_unit = [](std::string_view word) {
    return is_among(word, {"s", "ms", "us", "ns", "sec", "secs", "seconds", "min", "minutes", "h",
                           "hours", "utc", "unix", "stamp", "step", "time"});
  };
  const bool is_one_word = std::all_of(words.begin() + 1, words.end(), is_a_unit);
  // pandas calls an index "Unnamed: 0" once it has been read back, and Prophet's dates are "ds".
  if ((is_one_word && parts.numbers.empty() && (names_a_time(words[0]) || words[0] == "ds")) ||
      name.starts_with("Unnamed: 0"))
    return TimeName::kYes;
  const auto names_a_count = [](std::string_view word) {
    return is_among(word, {"index", "idx", "id", "row", "step", "frame", "cycle", "year", "quarter",
                           "month", "week", "day", "hour", "minute", "second"});
  };
  if (words.size() == 1 && parts.numbers.empty() && names_a_count(words[0]))
    return TimeName::kIfWhole;
  const bool may_be_a_time =
      std::ranges::any_of(words, names_a_time) || std::ranges::any_of(words, names_a_count) ||
      (is_one_word && parts.numbers.empty() &&
       (is_a_unit(words[0]) ||
        is_among(words[0], {"t", "ts", "n", "no", "nr", "epoch", "elapsed", "period", "sample"})));
  return may_be_a_time ? TimeName::kIfOrdered : TimeName::kNo;
}

}  // namespace rondel::cli
