#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace rondel::cli {

// Names come from the user's files and need not be UTF-8, so a stray byte is replaced.
[[nodiscard]] inline std::string json_text(const nlohmann::ordered_json& json, int indent = -1) {
  return json.dump(indent, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace rondel::cli
