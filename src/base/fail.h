// Throwing rondel::Error with a formatted message.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include "rondel/error.h"

namespace rondel {

[[noreturn]] void fail_formatted(ErrorCode code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  fail_formatted(code, format, fmt::make_format_args(args...));
}

// The exception being handled, as an Error whose message starts with `context`.
[[nodiscard]] Error current_error(std::string_view context);

// A name from a user's file, in quotes, with control characters escaped so that it stays text.
[[nodiscard]] std::string quote(std::string_view name);

// Where `name` stands among `names`. Throws Error, listing them as the choices for `what`, if
// nowhere.
[[nodiscard]] int position_of(std::string_view name, std::initializer_list<std::string_view> names,
                              std::string_view what);

// Such as "'a', 'b'".
template <class Names>
[[nodiscard]] std::string quote_all(const Names& names) {
  std::string list;
  for (const auto& name : names) list += (list.empty() ? "" : ", ") + quote(name);
  return list.empty() ? "none" : list;
}

}  // namespace rondel
