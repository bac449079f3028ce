#pragma once

#include <fmt/core.h>

#include <utility>

#include "rondel/error.h"

namespace rondel::cli {

// Refuses what is in a file, or how it fits the model.
template <class... Args>
[[noreturn]] void refuse_input(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(ErrorCode::kInvalidInput, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace rondel::cli
