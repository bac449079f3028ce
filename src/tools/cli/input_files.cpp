#include "input_files.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>

#include "array_files.h"
#include "audio.h"

namespace rondel::cli {

InputFile read_input(const std::string& path, const std::string& name, const CsvHints& hints) {
  using Kind = InputFile::Kind;
  double number = 0;
  const auto [end, error] = std::from_chars(path.data(), path.data() + path.size(), number);
  if (error == std::errc{} && *end == '\0' && !std::filesystem::exists(path))
    return {Kind::kLiteral, Tensor::copy_of<double>({1, 1}, {number})};
  InputFile input;
  parse_file(path, [&](std::string_view file) {
    const bool is_array = file.starts_with("PK\3") || file.starts_with("\x93NUMPY");
    if (!is_array && has_extension(path, {".csv", ".tsv", ".txt"})) {
      input = {Kind::kSignal, parse_csv(file, hints)};
    } else if (file.starts_with("RIFF") || file.starts_with("fLaC") ||
               (!is_array && has_extension(path, {".wav", ".flac"}))) {
      const Audio audio = parse_audio(file);
      input = {Kind::kSignal, audio.samples, audio.rate};
    } else {
      input = {Kind::kArray, parse_array(file, name)};
    }
  });
  return input;
}

TensorInfo declaration_of(const Session& session, const std::string& name, const Tensor& given) {
  const auto found = std::ranges::find(session.get_inputs(), name, &TensorInfo::name);
  return found != session.get_inputs().end() ? *found : TensorInfo{name, given.dtype()};
}

bool has_extension(const std::string& path, std::initializer_list<const char*> extensions) {
  const std::string own = std::filesystem::path(path).extension();
  return std::ranges::any_of(
      extensions, [&](const char* other) { return strcasecmp(own.c_str(), other) == 0; });
}

}  // namespace rondel::cli
