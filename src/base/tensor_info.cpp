#include "rondel/tensor_info.h"

#include "base/fail.h"

namespace rondel {

std::string describe_type(const TensorInfo& info) {
  if (info.dtype == DType::kSequence)
    return fmt::format("a sequence of {}", name_of(info.item_dtype));
  if (!info.shape) return fmt::format("{} of any shape", name_of(info.dtype));
  std::string dimensions;
  for (const Dimension& dimension : *info.shape) {
    if (!dimensions.empty()) dimensions += ", ";
    if (dimension.extent) {
      dimensions += std::to_string(*dimension.extent);
    } else {
      dimensions += dimension.symbol.empty() ? "?" : quote(dimension.symbol);
    }
  }
  return fmt::format("{} [{}]", name_of(info.dtype), dimensions);
}

}  // namespace rondel
