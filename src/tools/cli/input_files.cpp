#include "input_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <set>

#include "array_files.h"
#include "audio.h"
#include "cell_grid.h"
#include "refuse_input.h"
#include "sample_rate.h"
#include "signal_layout.h"

namespace rondel::cli {
namespace {

InputFile literal(double number) {
  return {InputFile::Kind::kLiteral, Tensor::copy_of<double>({1, 1}, {number})};
}

void tell_about(const std::string& input, const std::string& what) {
  fmt::print(stderr, "input {:?}: {}\n", input, what);
}

// A list for this input stands in place of any for all tables. It is split as a row of a CSV file
// is, so a name with a comma goes in quotes.
std::vector<std::string> columns_for(const std::string& input, const InputFlags& flags,
                                     const std::vector<TensorInfo>& inputs) {
  std::vector<std::string> own;
  std::vector<std::string> shared;
  for (std::string_view list : flags.columns) {
    const auto target = std::ranges::find_if(
        inputs, [&](const TensorInfo& info) { return list.starts_with(info.name + "="); });
    if (target != inputs.end() && target->name != input) continue;
    if (target != inputs.end()) list.remove_prefix(input.size() + 1);
    const CellGrid names(list, ',', 1);
    if (names.rows().empty() ||
        names.rows()[0].filled < std::max<std::size_t>(1, names.rows()[0].cells))
      refuse_input("--columns: expected names with commas between them, got {:?}", list);
    for (std::size_t i = 0; i < names.rows()[0].cells; ++i)
      (target != inputs.end() ? own : shared).emplace_back(names.at(names.rows()[0], i));
  }
  return own.empty() ? shared : own;
}

InputFile read_input(const std::string& path, const std::string& name, const CsvHints& hints) {
  double number = 0;
  const auto [end, error] = std::from_chars(path.data(), path.data() + path.size(), number);
  if (error == std::errc{} && *end == '\0' && !std::filesystem::exists(path))
    return literal(number);
  InputFile input;
  parse_file(path, [&](std::string_view file) {
    const std::string extension = extension_of(path);
    const bool is_array = file.starts_with("PK\3") || file.starts_with("\x93NUMPY");
    if (is_array || extension == ".npy" || extension == ".npz") {
      input.values = parse_array(file, name);
    } else if (extension == ".csv" || extension == ".tsv" || extension == ".txt") {
      Table table = parse_csv(file, hints);
      tell_about(name, table.summary);
      input = {InputFile::Kind::kSignal, table.values, 0, std::move(table.times)};
    } else if (const std::optional<Audio> audio = parse_audio(file)) {
      input = {InputFile::Kind::kSignal, audio->samples, audio->rate};
    } else {
      refuse_input(
          "expected a .npy or .npz file, a recording (WAV, FLAC, MP3, Ogg and the like), or a "
          "table "
          "named .csv, .tsv or .txt, got {} bytes starting {:?}",
          file.size(), file.substr(0, 24));
    }
  });
  return input;
}

// The rate that --rate and the inputs such as "sr" give, which must all be the same.
std::optional<int> given_rate(const InputFiles& files, std::optional<int> rate) {
  for (const auto& [name, file] : files) {
    if (!names_a_sample_rate(name)) continue;
    const int own = rate_in(file.values, name);
    if (rate.value_or(own) != own)
      refuse_input("input {:?} is {}, but --rate or another input says {}", name, own,
                   rate.value_or(0));
    rate = own;
  }
  return rate;
}

void fit_recording(InputFile& file, const TensorInfo& input, int rate, const Limits& limits) {
  Audio audio{file.values, file.rate};
  if (const std::int64_t channels = audio.samples.shape()[1];
      channels > 1 && takes_one_channel(input, channels)) {
    tell_about(input.name, fmt::format("mixed {} channels down to one", channels));
    audio = mixed_down(audio);
  }
  if (audio.rate != rate) {
    tell_about(input.name, fmt::format("resampled from {} Hz to {} Hz", audio.rate, rate));
    audio = resampled(audio, rate, limits.max_tensor_bytes);
  }
  if (input.dtype == DType::kInt16) {  // Such a model takes 16-bit samples.
    for (float& sample : audio.samples.mutable_values<float>())
      sample = std::clamp(std::round(sample * 32768), -32768.0F, 32767.0F);
  }
  file.values = audio.samples;
  file.rate = rate;
}

}  // namespace

RunInputs read_inputs(const InputFlags& flags, const Model& model, const Limits& limits,
                      bool needs_rate) {
  const std::vector<TensorInfo> inputs = model.get_inputs();
  RunInputs read{{}, {flags.archive}, {}};
  if (!flags.archive.empty()) {
    for (const auto& [name, array] : read_npz(flags.archive)) read.files[name].values = array;
  }
  std::set<std::string> named;
  std::optional<int> recording_rate;
  bool has_a_table = false;
  for (const std::string& argument : flags.named) {
    const auto [name, path] = split_at_name(argument, inputs, "--input: expected NAME=FILE");
    if (!named.insert(name).second)
      throw Error(ErrorCode::kInvalidArgument, fmt::format("--input: {:?} is given twice", name));
    CsvHints hints = flags.csv;
    hints.columns = columns_for(name, flags, inputs);
    hints.widths = declared_widths(declaration_of(inputs, name, {}));
    const InputFile& file = read.files[name] =
        read_input(read.paths.emplace_back(path), name, hints);
    has_a_table |= file.is_table();
    if (file.is_audio() && !recording_rate) recording_rate = file.rate;
  }
  if (!flags.columns.empty() && !has_a_table)
    throw Error(ErrorCode::kInvalidArgument,
                "--columns: expected an input that is a table, got none");
  if (!recording_rate && !needs_rate && !flags.rate) return read;

  const std::optional<int> given = given_rate(read.files, flags.rate);
  const int rate = read.rate.emplace(given ? *given : rate_of(model, recording_rate));
  for (auto& [name, file] : read.files) {
    if (file.is_audio())
      fit_recording(file, declaration_of(inputs, name, file.values), rate, limits);
  }
  for (const TensorInfo& input : inputs) {
    if (names_a_sample_rate(input.name)) read.files.try_emplace(input.name, literal(rate));
  }
  return read;
}

std::pair<std::string, std::string> split_at_name(const std::string& argument,
                                                  const std::vector<TensorInfo>& inputs,
                                                  const char* usage) {
  std::size_t separator = argument.find('=');
  for (const TensorInfo& input : inputs) {
    if (argument.starts_with(input.name + "=")) separator = input.name.size();
  }
  if (separator == std::string::npos)
    throw Error(ErrorCode::kInvalidArgument, fmt::format("{}, got {:?}", usage, argument));
  return {argument.substr(0, separator), argument.substr(separator + 1)};
}

TensorInfo declaration_of(const std::vector<TensorInfo>& inputs, const std::string& name,
                          const Tensor& given) {
  const auto found = std::ranges::find(inputs, name, &TensorInfo::name);
  return found != inputs.end() ? *found : TensorInfo{name, given.dtype()};
}

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

}  // namespace rondel::cli
