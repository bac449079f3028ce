#include "base/fail.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>

namespace rondel {

void fail_formatted(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

Error current_error(std::string_view context) {
  const auto explain = [&](const char* cause) { return fmt::format("{}: {}", context, cause); };
  try {
    throw;
  } catch (const Error& error) {
    return {error.code(), explain(error.what())};
  } catch (const std::bad_alloc&) {
    return {ErrorCode::kLimitExceeded, explain("out of memory")};
  } catch (const std::exception& error) {
    return {ErrorCode::kOperatorFailed, explain(error.what())};
  } catch (...) {
    return {ErrorCode::kOperatorFailed, explain("an exception of unknown type")};
  }
}

int position_of(std::string_view name, std::initializer_list<std::string_view> names,
                std::string_view what) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end())
    fail(ErrorCode::kInvalidArgument, "expected {} of {}, got {}", what, quote_all(names),
         quote(name));
  return static_cast<int>(found - names.begin());
}

std::string quote(std::string_view name) {
  // Loading a model quotes the name of every node, and escaping is slow.
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(name, is_plain)) return fmt::format("'{}'", name);
  const std::string escaped = fmt::format("{:?}", name);
  return fmt::format("'{}'", std::string_view(escaped).substr(1, escaped.size() - 2));
}

}  // namespace rondel
