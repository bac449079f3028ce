#pragma once

#include <cstdint>

#include "ir/fingerprint.h"
#include "onnx/tensor_proto.h"

namespace rondel_onnx {
class GraphProto;
}

namespace rondel::onnx {

// Of the file's bytes, which `digest` has taken, followed by the elements of each tensor that it
// keeps in another file. Stored snapshots hold the result, so it must never change.
[[nodiscard]] std::uint64_t fingerprint_of_file(ir::Digest digest,
                                                const rondel_onnx::GraphProto& graph,
                                                TensorReader& tensors);

}  // namespace rondel::onnx
