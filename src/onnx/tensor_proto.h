#pragma once

#include <filesystem>
#include <optional>
#include <unordered_map>

#include "base/integers.h"
#include "base/weight_arena.h"
#include "onnx/file_reader.h"
#include "rondel/limits.h"
#include "rondel/tensor_info.h"

namespace rondel_onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace rondel_onnx

namespace rondel::onnx {

// ONNX's numbers for two types that are read as 8 bits. Older schemas have no names for them.
inline constexpr int kUint4Code = 21;
inline constexpr int kInt4Code = 22;
[[nodiscard]] constexpr bool has_four_bits(int code) noexcept {
  return code == kUint4Code || code == kInt4Code;
}

// Reads one model's tensors. External data must lie beside `model_file`, and is refused if there
// is none.
class TensorReader {
 public:
  TensorReader(std::optional<std::filesystem::path> model_file, const Limits& limits,
               const RawData& raw_data)
      : model_file_(std::move(model_file)), limits_(limits), raw_data_(raw_data) {}

  [[nodiscard]] const RawData& raw_data() const noexcept { return raw_data_; }

  // Checks the declared size against the limits and the data before it allocates.
  [[nodiscard]] Tensor read(const rondel_onnx::TensorProto& proto);
  // As a dense tensor.
  [[nodiscard]] Tensor read(const rondel_onnx::SparseTensorProto& proto);
  // What read() gave for that very message, which must not have changed since, or else read().
  [[nodiscard]] Tensor recall(const rondel_onnx::TensorProto& proto);
  // The bytes of a tensor of four-bit elements, as the file has them.
  [[nodiscard]] Tensor four_bit_pairs(const rondel_onnx::TensorProto& proto);

 private:
  [[nodiscard]] Tensor convert(const rondel_onnx::TensorProto& proto);
  [[nodiscard]] Tensor elements_of(const rondel_onnx::TensorProto& proto, const TensorType& type);
  [[nodiscard]] Tensor unpack_four_bits(const rondel_onnx::TensorProto& proto);
  void count(const TensorType& type);

  std::unordered_map<const rondel_onnx::TensorProto*, Tensor> read_;
  std::optional<std::filesystem::path> model_file_;
  Limits limits_;
  const RawData& raw_data_;
  WeightArena arena_;
  Index bytes_read_ = 0;
};

}  // namespace rondel::onnx
