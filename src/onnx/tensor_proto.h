#pragma once

#include <filesystem>
#include <optional>
#include <unordered_map>

#include "base/integers.h"
#include "rondel/limits.h"
#include "rondel/tensor.h"

namespace rondel_onnx {
class TensorProto;
}

namespace rondel::onnx {

// Reads one model's tensors. External data must lie within `folder`, and is refused if there is
// none.
class TensorReader {
 public:
  TensorReader(std::optional<std::filesystem::path> folder, const Limits& limits)
      : folder_(std::move(folder)), limits_(limits) {}

  // Checks the declared size against the limits and the data before it allocates.
  [[nodiscard]] Tensor read(const rondel_onnx::TensorProto& proto);
  // What read() gave for that very message, which must not have changed since, or else read().
  [[nodiscard]] Tensor recall(const rondel_onnx::TensorProto& proto);

 private:
  [[nodiscard]] Tensor convert(const rondel_onnx::TensorProto& proto);

  std::unordered_map<const rondel_onnx::TensorProto*, Tensor> read_;
  std::optional<std::filesystem::path> folder_;
  Limits limits_;
  Index bytes_read_ = 0;
};

}  // namespace rondel::onnx
