#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

namespace rondel::cli {

// Throws Error, naming the file.
void write_text(const std::string& path, const std::string& text);

// Both write a draft beside the file, which takes the file's place only once it is whole. They
// throw Error, naming the file. The second's `write` returns the cause of a failure, or nothing.
void replace_file(const std::string& path, const std::function<void(std::ostream&)>& write);
void replace_file_by_name(const std::string& path,
                          const std::function<std::string(const std::string& draft)>& write);

// As the content of an element or an attribute. It must be printable, as the names in errors are.
[[nodiscard]] std::string xml_text(std::string_view text);

}  // namespace rondel::cli
