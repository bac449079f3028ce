#include "text_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <boost/property_tree/detail/xml_parser_utils.hpp>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "rondel/error.h"

namespace rondel::cli {

void write_text(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush))
    throw Error(ErrorCode::kIo, fmt::format("cannot write {:?}", path));
}

void replace_file(const std::string& path, const std::function<void(std::ostream&)>& write) {
  replace_file_by_name(path, [&](const std::string& draft) {
    std::ofstream file(draft, std::ios::binary);
    if (file) write(file);
    if (file) file.close();
    return file ? "" : std::generic_category().message(errno);
  });
}

void replace_file_by_name(const std::string& path,
                          const std::function<std::string(const std::string& draft)>& write) {
  const std::string draft = fmt::format("{}.{}.part", path, getpid());
  const std::string cause = write(draft);
  std::error_code error;
  if (cause.empty()) std::filesystem::rename(draft, path, error);
  if (cause.empty() && !error) return;
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  throw Error(ErrorCode::kIo,
              fmt::format("file {:?}: cannot write it: {}", path, error ? error.message() : cause));
}

std::string xml_text(std::string_view text) {
  return boost::property_tree::xml_parser::encode_char_entities(std::string(text));
}

}  // namespace rondel::cli
