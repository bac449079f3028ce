#include "ir/model.h"

#include <algorithm>

#include "base/fail.h"

namespace rondel::ir {

std::vector<TensorInfo> Model::required_inputs() const {
  std::vector<TensorInfo> required;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!defaults[i]) required.push_back(inputs[i]);
  }
  return required;
}

int index_of(const std::vector<TensorInfo>& declared, std::string_view name,
             std::string_view role) {
  const auto found = std::ranges::find(declared, name, &TensorInfo::name);
  if (found != declared.end()) return static_cast<int>(found - declared.begin());
  std::vector<std::string> names(declared.size());
  std::ranges::transform(declared, names.begin(), &TensorInfo::name);
  fail(ErrorCode::kInvalidInput, "expected the name of an {} ({}), got {}", role, quote_all(names),
       quote(name));
}

bool could_feed(const TensorInfo& output, const TensorInfo& input) {
  const auto agree = [](const Dimension& a, const Dimension& b) {
    return !a.extent || !b.extent || a.extent == b.extent;
  };
  return output.dtype == input.dtype && output.item_dtype == input.item_dtype &&
         (!output.shape || !input.shape || std::ranges::equal(*output.shape, *input.shape, agree));
}

}  // namespace rondel::ir
