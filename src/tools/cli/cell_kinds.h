// What the text of a table's cell stands for: a number, a time, a damaged value or a name.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace rondel::cli {

// Takes either decimal mark.
[[nodiscard]] std::optional<double> number_in(std::string_view cell);

// Whether the cell is a date, a time of day or both, in any common spelling.
[[nodiscard]] bool is_time(std::string_view cell);

// Whether the cell is more like a value than a name. That holds for a number, a time, a number with
// something beside it, and the marks that stand for a missing value.
[[nodiscard]] bool looks_like_a_value(std::string_view cell);

// Numbers that sort as the cell's time does. `day_first` settles a date such as 01/02/2026. The
// result is empty if the cell cannot be read in that way.
[[nodiscard]] std::vector<double> time_order_of(std::string_view cell, bool day_first);

// What a column's name says about whether the column is a time or an index.
enum class TimeName : std::uint8_t {
  kNo,
  kIfOrdered,  // Such as "t", which may also be a temperature.
  kIfWhole,    // Such as "index", which may also be a price.
  kYes,
};
[[nodiscard]] TimeName classify_name(std::string_view name);

}  // namespace rondel::cli
