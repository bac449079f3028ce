#include "run_command.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "array_files.h"
#include "element_types.h"
#include "rondel/session.h"
#include "signal_layout.h"

namespace rondel::cli {
namespace {

using InputFiles = std::map<std::string, InputFile>;

void print_output(const std::string& name, const Tensor& tensor) {
  constexpr std::int64_t kMost = 6;
  const std::int64_t count = extent_of(tensor.shape());
  std::vector<std::string> values;
  visit_elements(tensor.dtype(), [&]<class T>(T) {
    for (std::int64_t i = 0; i < std::min(count, kMost); ++i)
      values.push_back(fmt::to_string(element_at<T>(tensor, i)));
  });
  if (count > kMost) values.emplace_back("...");
  fmt::print("{:?} {} {}: {}\n", name, name_of(tensor.dtype()), to_string(tensor.shape()),
             fmt::join(values, " "));
}

// Names and paths may both hold '=', so a split that gives one of the model's names comes first.
std::pair<std::string, std::string> split_at_name(const std::string& argument,
                                                  const Session& session, const char* usage) {
  std::size_t separator = argument.find('=');
  for (const TensorInfo& input : session.get_inputs()) {
    if (argument.starts_with(input.name + "=")) separator = input.name.size();
  }
  if (separator == std::string::npos)
    throw Error(ErrorCode::kInvalidArgument, fmt::format("{}, got {:?}", usage, argument));
  return {argument.substr(0, separator), argument.substr(separator + 1)};
}

// A model that asks for the sample rate gets the recording's, unless it has been given one.
void add_sample_rate(InputFiles& files, const Session& session) {
  const auto audio = std::ranges::find_if(files, [](const auto& f) { return f.second.rate > 0; });
  for (const TensorInfo& input : session.get_inputs()) {
    if (audio == files.end() || (input.name != "sr" && input.name != "sample_rate")) continue;
    const Tensor rate = Tensor::copy_of<double>({1, 1}, {static_cast<double>(audio->second.rate)});
    files.try_emplace(input.name, InputFile{InputFile::Kind::kLiteral, rate});
  }
}

InputFiles read_inputs(const RunCommand& command, const Session& session) {
  std::vector<std::string> files_read{command.model, command.inputs_file};
  InputFiles files;
  if (!command.inputs_file.empty()) {
    for (const auto& [name, array] : read_npz(command.inputs_file))
      files[name] = {InputFile::Kind::kArray, array};
  }
  std::set<std::string> named;
  for (const std::string& argument : command.named_inputs) {
    const auto [name, path] = split_at_name(argument, session, "--input: expected NAME=FILE");
    if (!named.insert(name).second)
      throw Error(ErrorCode::kInvalidArgument, fmt::format("--input: {:?} is given twice", name));
    CsvHints hints = command.csv;
    if (const auto shape = declaration_of(session, name, {}).shape; shape && !shape->empty())
      hints.columns = shape->back().extent;
    files[name] = read_input(files_read.emplace_back(path), name, hints);
  }
  refuse_overwriting(command.output_file, files_read);
  add_sample_rate(files, session);
  return files;
}

// Where several axes are free, the way that the model runs along them tells.
std::optional<std::int64_t> time_axis_of(const TensorInfo& input, const Session& session) {
  try {
    if (possible_time_axes(input).size() < 2) return std::nullopt;
    const TimeAxes axes = session.stream(StatePairs{}).time_axes();
    return axes.contains(input.name) ? std::optional(axes.at(input.name)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

StreamRun run_once(const RunCommand& command, const Session& session, const InputFiles& files) {
  NamedTensors feeds;
  for (const auto& [name, file] : files) {
    const TensorInfo input = declaration_of(session, name, file.values);
    if (file.kind == InputFile::Kind::kSignal) {
      feeds[name] = as_input(file.values, input,
                             command.time_axis ? command.time_axis : time_axis_of(input, session));
    } else {
      feeds[name] =
          file.kind == InputFile::Kind::kArray ? file.values : as_input(file.values, input, {});
    }
  }
  StreamRun run;
  for (const Tensor& output : session.run(feeds)) {
    // A table's rows go along the first axis that is not 1.
    const Shape& shape = output.shape();
    std::size_t axis = 0;
    while (axis + 2 < shape.size() && shape[axis] == 1) ++axis;
    run.outputs.push_back({{session.get_outputs()[run.outputs.size()].name, output, axis}});
  }
  return run;
}

Stream open_stream(const RunCommand& command, const Session& session, const InputFiles& files) {
  StatePairs pairs;
  for (const std::string& argument : command.states) {
    if (argument == "none") continue;
    pairs.insert(split_at_name(argument, session, "--state: expected INPUT=OUTPUT or none"));
  }
  if (!pairs.empty()) return session.stream(pairs);
  // A model with states needs no time axis, and one without may not be streamed without it.
  const bool has_states = command.states.empty() && command.time_axis &&
                          !Model::load(command.model).likely_states().empty();
  if (command.states.empty() && (has_states || !command.time_axis)) return session.stream();
  TimeAxes axes;
  for (const auto& [name, file] : files) {
    if (command.time_axis && file.kind != InputFile::Kind::kLiteral)
      axes[name] = *command.time_axis;
  }
  return session.stream_along(axes);
}

void write_table(const std::string& path, const StreamRun& run) {
  const bool any_timed = std::ranges::any_of(run.outputs, &StreamedOutput::runs_along_time);
  std::vector<CsvColumns> table;
  for (const StreamedOutput& output : run.outputs) {
    if (output.runs_along_time || !any_timed) table.push_back(output);
  }
  if (run.seconds_a_row && !table.empty()) {
    Tensor seconds(DType::kFloat64, {table[0].values.shape()[0]});
    // To the nanosecond, so that they print short.
    for (double row = 0; double& start : seconds.mutable_values<double>())
      start = std::round(row++ * *run.seconds_a_row * 1e9) / 1e9;
    table.insert(table.begin(), {"seconds", seconds});
  }
  write_csv(path, table);
}

}  // namespace

void RunCommand::execute() const {
  const Session session(model, options);
  const InputFiles files = read_inputs(*this, session);
  const StreamRun run =
      stream ? run_stream(session, open_stream(*this, session, files), files, framing, time_axis)
             : run_once(*this, session, files);
  NamedTensors by_name;
  for (const StreamedOutput& output : run.outputs) {
    print_output(output.name, output.values);
    by_name[output.name] = output.values;
  }
  if (has_extension(output_file, {".csv"})) {
    write_table(output_file, run);
  } else if (!output_file.empty()) {
    write_npz(output_file, by_name);
  }
}

}  // namespace rondel::cli
