#include <algorithm>
#include <cctype>

#include "ir/model.h"
#include "rondel/model.h"

namespace rondel {
namespace {

// What is left of "h_in", "h0", "next_h" or "hN" without the part that says which end it is.
std::string stem_of(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const std::string_view affix : {"output", "input", "initial", "final", "present", "past",
                                       "prev", "next", "new", "out", "in"}) {
    if (name.starts_with(affix)) name.erase(0, affix.size());
    if (name.ends_with(affix)) name.erase(name.size() - affix.size());
  }
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
  if (name.size() > 1 && (name.back() == '0' || name.back() == 'n')) name.pop_back();
  return name;
}

}  // namespace

std::map<std::string, std::string> Model::likely_states() const {
  const std::vector<TensorInfo> inputs = get_inputs();
  std::vector<TensorInfo> unclaimed = get_outputs();
  std::map<std::string, std::string> pairs;
  const auto claim_if_alone = [&](const TensorInfo& input, const auto& matches) {
    const auto fits = [&](const TensorInfo& output) {
      return input.shape && ir::could_feed(output, input) && matches(output);
    };
    if (pairs.contains(input.name) || std::ranges::count_if(unclaimed, fits) != 1) return;
    const auto output = std::ranges::find_if(unclaimed, fits);
    pairs[input.name] = output->name;
    unclaimed.erase(output);
  };
  for (const TensorInfo& input : inputs) {
    const std::string stem = stem_of(input.name);
    const bool is_a_word =
        std::ranges::any_of(stem, [](unsigned char c) { return std::isalpha(c) != 0; });
    claim_if_alone(input, [&](const TensorInfo& output) {
      return is_a_word && inputs.size() > 1 && stem_of(output.name) == stem;
    });
  }
  // Failing a name, the same fixed shape. The first input that is left is the signal, which an
  // output may match too.
  std::size_t signal = 0;
  while (signal < inputs.size() && pairs.contains(inputs[signal].name)) ++signal;
  for (std::size_t i = signal + 1; i < inputs.size(); ++i) {
    claim_if_alone(inputs[i], [&](const TensorInfo& output) {
      return describe_type(output) == describe_type(inputs[i]);
    });
  }
  return pairs;
}

}  // namespace rondel
