#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "onnx/tensor_proto.h"

namespace rondel_onnx {
class GraphProto;
}

namespace rondel::onnx {

// Of the file's bytes, followed by the elements of each tensor that it keeps in another file.
// Stored snapshots hold the result, so it must never change.
[[nodiscard]] std::uint64_t fingerprint_of_file(std::span<const std::byte> bytes,
                                                const rondel_onnx::GraphProto& graph,
                                                TensorReader tensors);

}  // namespace rondel::onnx
