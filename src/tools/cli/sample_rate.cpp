#include "sample_rate.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "element_types.h"
#include "refuse_input.h"

namespace rondel::cli {
namespace {

bool is_a_rate(double hertz) {
  return hertz >= 1 && hertz <= kMaxSampleRate && hertz == std::trunc(hertz);
}

std::string lower_case_letters(std::string_view text) {
  std::string letters;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0) letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

// The value may be "16000", "16000 Hz" or "16 kHz".
std::set<int> rates_in_metadata(const ModelMetadata& metadata) {
  std::set<int> rates;
  for (const auto& [key, value] : metadata.properties) {
    if (!names_a_sample_rate(key)) continue;
    const char* end = value.data() + value.size();
    double hertz = 0;
    const char* start = value.data() + std::min(value.size(), value.find_first_not_of(" \""));
    const std::string unit = lower_case_letters({std::from_chars(start, end, hertz).ptr, end});
    const bool is_in_kilohertz = unit == "k" || unit == "khz";
    if (is_in_kilohertz) hertz = std::round(hertz * 1000);
    if (!is_a_rate(hertz) || (!is_in_kilohertz && !unit.empty() && unit != "hz")) {
      refuse_input("the model's metadata gives {:?} as {:?}, which is no rate: give --rate HZ", key,
                   value.substr(0, 40));
    }
    rates.insert(static_cast<int>(hertz));
  }
  return rates;
}

// Finds the constants that Equal nodes compare a rate input with, in branches and bodies too.
class RateTests {
 public:
  explicit RateTests(const Model& model) {
    for (const TensorInfo& input : model.get_inputs()) {
      if (names_a_sample_rate(input.name)) copies_of_the_input_.insert(input.name);
    }
    if (!copies_of_the_input_.empty()) search(model.nodes(), model.constants());
  }

  [[nodiscard]] const std::set<int>& rates() const { return rates_; }

 private:
  static constexpr std::int64_t kMaxListed = 16;  // A larger constant is no list of rates.

  template <class T>
  static std::vector<double> numbers_of(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return extent_of(value.shape()) <= kMaxListed ? as_doubles(value) : std::vector<double>{};
    } else if constexpr (std::is_arithmetic_v<T>) {
      return {static_cast<double>(value)};
    } else if constexpr (std::is_same_v<T, Shape> || std::is_same_v<T, std::vector<float>>) {
      return {value.begin(), value.end()};
    } else {
      return {};
    }
  }

  void search(const std::vector<NodeInfo>& nodes, const NamedTensors& constants) {
    for (const auto& [name, tensor] : constants) constants_[name] = numbers_of(tensor);
    for (const NodeInfo& node : nodes) {
      if (!node.outputs.empty()) follow(node);
      for (const SubgraphInfo& inner : node.subgraphs) search(inner.nodes, inner.constants);
    }
  }

  void follow(const NodeInfo& node) {
    constexpr std::array<std::string_view, 8> kKeepTheValue{
        "Cast", "CastLike", "Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"};
    const std::string& output = node.outputs[0];
    if (node.type == "Constant" && !node.attributes.empty()) {
      constants_[output] = std::visit([](const auto& value) { return numbers_of(value); },
                                      node.attributes.begin()->second);
    } else if (node.type == "Equal" && node.inputs.size() == 2) {
      for (const int side : {0, 1}) {
        if (!copies_of_the_input_.contains(node.inputs[side])) continue;
        for (const double number : constants_[node.inputs[1 - side]]) {
          if (is_a_rate(number)) rates_.insert(static_cast<int>(number));
        }
      }
    } else if (!node.inputs.empty()) {
      const bool keeps_the_value = std::ranges::count(kKeepTheValue, node.type) > 0;
      if (keeps_the_value) constants_[output] = constants_[node.inputs[0]];
      if ((keeps_the_value || node.type == "Gather") &&
          copies_of_the_input_.contains(node.inputs[0]))
        copies_of_the_input_.insert(output);
    }
  }

  std::set<std::string> copies_of_the_input_;
  std::map<std::string, std::vector<double>> constants_;
  std::set<int> rates_;
};

}  // namespace

bool names_a_sample_rate(std::string_view name) {
  constexpr std::array<std::string_view, 8> kNames{
      "sr",           "samplerate",      "samplingrate",    "samplingfrequency",
      "sampleratehz", "audiosamplerate", "modelsamplerate", "inputsamplerate"};
  return std::ranges::count(kNames, lower_case_letters(name)) > 0;
}

int rate_in(const Tensor& value, std::string_view input) {
  const std::vector<double> numbers = as_doubles(value);
  if (numbers.empty() || !is_a_rate(numbers[0]) ||
      std::ranges::count(numbers, numbers[0]) != std::ssize(numbers))
    refuse_input("input {:?}: expected one sample rate, as a whole number of hertz", input);
  return static_cast<int>(numbers[0]);
}

int rate_of(const Model& model, std::optional<int> recording_rate) {
  std::set<int> rates = rates_in_metadata(model.metadata());
  if (rates.empty()) rates = RateTests(model).rates();
  if (rates.size() == 1) return *rates.begin();
  if (recording_rate && rates.contains(*recording_rate)) return *recording_rate;
  const std::string recording =
      recording_rate ? fmt::format(" (the recording has {} Hz)", *recording_rate) : "";
  if (rates.empty())
    refuse_input("the model does not say which sample rate it was made for: give --rate HZ{}",
                 recording);
  refuse_input("the model takes {} Hz: choose one with --rate HZ{}", fmt::join(rates, " or "),
               recording);
}

}  // namespace rondel::cli
