#include "run_command.h"

#include <fmt/format.h>

#include <algorithm>

#include <set>

#include "array_files.h"
#include "rondel/session.h"

namespace rondel::cli {
namespace {

template <class... Types>
std::vector<std::string> first_values(const Tensor& tensor, std::size_t most) {
  std::vector<std::string> texts;
  const auto print_as = [&]<class T>(T) {
    if (tensor.dtype() != dtype_of<T>()) return;
    // A bool's byte need not be 0 or 1.
    using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    using Shown = std::conditional_t<std::is_same_v<T, Half>, float, T>;
    const auto* values = reinterpret_cast<const Stored*>(tensor.bytes().data());
    const std::size_t count = tensor.bytes().size() / sizeof(T);
    for (std::size_t i = 0; i < std::min(count, most); ++i)
      texts.push_back(fmt::to_string(static_cast<Shown>(values[i])));
    if (count > most) texts.emplace_back("...");
  };
  (print_as(Types{}), ...);
  return texts;
}

void print_output(const std::string& name, const Tensor& tensor) {
  const auto values =
      first_values<Half, float, double, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                   std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, bool>(tensor, 6);
  fmt::print("{:?} {} {}: {}\n", name, name_of(tensor.dtype()), to_string(tensor.shape()),
             fmt::join(values, " "));
}

// Names and paths may both hold '=', so a split that gives one of the model's names comes first.
std::size_t separator_in(const std::string& argument, const Session& session) {
  for (const TensorInfo& input : session.get_inputs()) {
    if (argument.starts_with(input.name + "=")) return input.name.size();
  }
  const std::size_t first = argument.find('=');
  if (first == std::string::npos) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("--input: expected NAME=FILE, got {:?}", argument));
  }
  return first;
}

}  // namespace

void RunCommand::execute() const {
  const Session session(model, options);
  std::vector<std::string> files_read{model, inputs_file};
  NamedTensors feeds = inputs_file.empty() ? NamedTensors{} : read_npz(inputs_file);
  std::set<std::string> named;
  for (const std::string& argument : named_inputs) {
    const std::size_t separator = separator_in(argument, session);
    const std::string name = argument.substr(0, separator);
    if (!named.insert(name).second) {
      throw Error(ErrorCode::kInvalidArgument, fmt::format("--input: {:?} is given twice", name));
    }
    feeds[name] = read_array(files_read.emplace_back(argument.substr(separator + 1)), name);
  }
  refuse_overwriting(output_file, files_read);

  const std::vector<Tensor> outputs = session.run(feeds);
  NamedTensors by_name;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    print_output(session.get_outputs()[i].name, outputs[i]);
    by_name[session.get_outputs()[i].name] = outputs[i];
  }
  if (!output_file.empty()) write_npz(output_file, by_name);
}

}  // namespace rondel::cli
