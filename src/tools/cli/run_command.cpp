#include "run_command.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "array_files.h"
#include "element_types.h"
#include "output_files.h"
#include "refuse_input.h"
#include "rondel/session.h"
#include "signal_layout.h"

namespace rondel::cli {
namespace {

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

// The stream of a model that has state inputs, or nothing for a model without any.
std::optional<Stream> stream_with_states(const RunCommand& command, const Model& model,
                                         const Session& session, const InputFiles& files) {
  StatePairs pairs;
  for (const std::string& argument : command.states) {
    if (argument == "none") continue;
    pairs.insert(
        split_at_name(argument, session.get_inputs(), "--state: expected INPUT=OUTPUT or none"));
  }
  if (!pairs.empty()) return session.stream(pairs);
  const bool is_fed = std::ranges::all_of(
      session.get_inputs(), [&](const TensorInfo& input) { return files.contains(input.name); });
  if (!command.states.empty() || (is_fed && model.likely_states().empty())) return std::nullopt;
  Stream stream = session.stream();
  return stream.states().empty() ? std::nullopt : std::optional(std::move(stream));
}

Stream stream_of_chunks(const RunCommand& command, const Session& session,
                        const InputFiles& files) {
  if (command.states.empty() && !command.time_axis) return session.stream();
  TimeAxes axes;
  for (const auto& [name, file] : files) {
    if (command.time_axis && file.kind != InputFile::Kind::kLiteral)
      axes[name] = *command.time_axis;
  }
  return session.stream_along(axes);
}

// The rows that the model takes of a signal that has another count of them, if it fixes that.
std::optional<std::int64_t> fixed_window(const Session& session, const InputFiles& files) {
  for (const auto& [name, file] : files) {
    if (file.kind != InputFile::Kind::kSignal) continue;
    const Shape& shape = file.values.shape();
    const auto rows = fixed_rows(declaration_of(session.get_inputs(), name, file.values), shape[1]);
    if (rows && rows != shape[0]) return rows;
  }
  return std::nullopt;
}

// With --stream, a model without state inputs gets chunks, unless the flags and the model show that
// it is one on windows.
RunResult run_without_states(const RunCommand& command, const Session& session,
                             const InputFiles& files) {
  const Framing& framing = command.framing;
  const auto windows = [&] { return run_windows(session, files, framing, command.time_axis); };
  const std::optional<std::int64_t> window = fixed_window(session, files);
  const bool has_a_hop = framing.hop || framing.context > 0;
  if (!command.stream || (window && has_a_hop)) return windows();
  const bool asks_for_windows = has_a_hop || (window && framing.size);
  std::optional<Stream> stream;
  try {
    stream = stream_of_chunks(command, session, files);
  } catch (const Error&) {
    if (!asks_for_windows) throw;
    return windows();
  }
  const bool follows_time = std::ranges::any_of(
      session.get_outputs(),
      [&](const TensorInfo& output) { return stream->time_axes().contains(output.name); });
  if (!follows_time && asks_for_windows) return windows();
  if (!follows_time && window) {
    refuse_input("the model gives one result for a window of {0} rows: give --frame {0} --hop 1",
                 *window);
  }
  return run_chunks(session, std::move(*stream), files, framing);
}

RunResult run_model(const RunCommand& command, const Model& model, const Session& session,
                    const InputFiles& files, bool finds_timing) {
  const Framing& framing = command.framing;
  if (!command.stream && !framing.size && !framing.hop && framing.context == 0)
    return run_whole(session, files, command.time_axis, finds_timing);
  if (std::optional<Stream> stream = stream_with_states(command, model, session, files))
    return run_frames(session, std::move(*stream), files, framing, command.time_axis);
  return run_without_states(command, session, files);
}

// Throws Error for a name that is not among the outputs.
template <class Output>
std::vector<Output> selected(const std::vector<Output>& outputs,
                             const std::vector<std::string>& names) {
  if (names.empty()) return outputs;
  std::vector<Output> chosen;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(outputs, name, &Output::name);
    if (found == outputs.end()) {
      std::vector<std::string> known;
      known.reserve(outputs.size());
      for (const Output& output : outputs) known.push_back(fmt::format("{:?}", output.name));
      refuse_input("--select: expected one of {}, got {:?}", fmt::join(known, ", "), name);
    }
    chosen.push_back(*found);
  }
  return chosen;
}

void expect_numbers(const std::vector<TensorInfo>& ports) {
  for (const TensorInfo& port : ports) {
    if (port.dtype == DType::kString || port.dtype == DType::kSequence) {
      refuse_input("{:?} is {}, and the command reads and writes only arrays of numbers", port.name,
                   describe_type(port));
    }
  }
}

}  // namespace

void RunCommand::execute() const {
  const OutputFormat format = output_format_of(output_file);
  const bool writes_audio = format == OutputFormat::kWav || format == OutputFormat::kFlac;
  const Model loaded = Model::load(model, options.limits);
  const Session session(loaded, options);
  expect_numbers(session.get_inputs());
  // A slip in a name is also found before a long run.
  expect_numbers(selected(session.get_outputs(), selected_outputs));
  RunInputs given = read_inputs(inputs, loaded, options.limits, writes_audio);
  given.paths.push_back(model);
  refuse_overwriting(output_file, given.paths);
  RunResult result = run_model(*this, loaded, session, given.files, format == OutputFormat::kCsv);
  result.outputs = selected(result.outputs, selected_outputs);
  for (const RunOutput& output : result.outputs) print_output(output.name, output.values);
  write_outputs(output_file, result, given);
}

}  // namespace rondel::cli
