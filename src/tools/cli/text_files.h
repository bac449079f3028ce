#pragma once

#include <string>
#include <string_view>

namespace rondel::cli {

// Throws Error, naming the file.
void write_text(const std::string& path, const std::string& text);

// As the content of an element or an attribute. It must be printable, as the names in errors are.
[[nodiscard]] std::string xml_text(std::string_view text);

}  // namespace rondel::cli
