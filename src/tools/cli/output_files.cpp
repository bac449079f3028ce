#include "output_files.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <ostream>
#include <type_traits>
#include <utility>

#include "array_files.h"
#include "audio_writer.h"
#include "csv_writer.h"
#include "element_types.h"
#include "json_text.h"
#include "npy.h"
#include "refuse_input.h"
#include "text_files.h"

namespace rondel::cli {
namespace {

// The nested lists from `axis` on, starting at element `next`.
template <class T>
nlohmann::ordered_json nested_lists(const RunOutput& output, std::size_t axis, std::int64_t& next) {
  if (axis < output.values.shape().size()) {
    auto list = nlohmann::ordered_json::array();
    for (std::int64_t i = 0; i < output.values.shape()[axis]; ++i)
      list.push_back(nested_lists<T>(output, axis + 1, next));
    return list;
  }
  const auto value = element_at<T>(output.values, next++);
  if constexpr (std::is_floating_point_v<decltype(value)>) {
    if (!std::isfinite(value))
      refuse_input("output {:?} holds {}, which JSON cannot: write a .npz file", output.name,
                   value);
    // Going through the shortest text keeps a float's 0.1 from becoming 0.10000000149011612.
    return std::strtod(fmt::to_string(value).c_str(), nullptr);
  } else {
    return value;
  }
}

void write_json(const std::string& path, const std::vector<RunOutput>& outputs) {
  auto all = nlohmann::ordered_json::object();
  for (const RunOutput& output : outputs) {
    std::int64_t next = 0;
    visit_elements(output.values.dtype(),
                   [&]<class T>(T) { all[output.name] = nested_lists<T>(output, 0, next); });
  }
  replace_file(path, [&](std::ostream& file) { file << json_text(all) << '\n'; });
}

void write_npy(const std::string& path, const std::vector<RunOutput>& outputs) {
  if (outputs.size() != 1) {
    refuse_input(
        "a .npy file holds one array, but there are {} outputs: write a .npz file, or name one "
        "with --select",
        outputs.size());
  }
  replace_file(path, [&](std::ostream& file) { file << to_npy(outputs[0].values); });
}

}  // namespace

OutputFormat output_format_of(const std::string& path) {
  using enum OutputFormat;
  constexpr std::array<std::pair<std::string_view, OutputFormat>, 6> kFormats{{{".npz", kNpz},
                                                                               {".npy", kNpy},
                                                                               {".csv", kCsv},
                                                                               {".json", kJson},
                                                                               {".wav", kWav},
                                                                               {".flac", kFlac}}};
  if (path.empty()) return kNone;
  std::vector<std::string_view> extensions;
  for (const auto& [extension, format] : kFormats) {
    if (extension_of(path) == extension) return format;
    extensions.push_back(extension);
  }
  throw Error(ErrorCode::kInvalidArgument,
              fmt::format("--output: expected a name that ends in one of {}, got {:?}",
                          fmt::join(extensions, ", "), path));
}

void write_outputs(const std::string& path, const RunResult& result, const RunInputs& inputs) {
  switch (const OutputFormat format = output_format_of(path)) {
    case OutputFormat::kNone:
      return;
    case OutputFormat::kNpy:
      return write_npy(path, result.outputs);
    case OutputFormat::kCsv:
      return write_csv(path, result, inputs.files);
    case OutputFormat::kJson:
      return write_json(path, result.outputs);
    case OutputFormat::kWav:
    case OutputFormat::kFlac:
      return write_audio(path, result, inputs, format == OutputFormat::kFlac);
    case OutputFormat::kNpz:
      NamedTensors by_name;
      for (const RunOutput& output : result.outputs) by_name[output.name] = output.values;
      return write_npz(path, by_name);
  }
}

}  // namespace rondel::cli
