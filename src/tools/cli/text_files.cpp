#include "text_files.h"

#include <fmt/format.h>

#include <boost/property_tree/detail/xml_parser_utils.hpp>
#include <fstream>

#include "rondel/error.h"

namespace rondel::cli {

void write_text(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush))
    throw Error(ErrorCode::kIo, fmt::format("cannot write {:?}", path));
}

std::string xml_text(std::string_view text) {
  return boost::property_tree::xml_parser::encode_char_entities(std::string(text));
}

}  // namespace rondel::cli
