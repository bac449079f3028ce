#include "onnx/file_fingerprint.h"

#include "ir/fingerprint.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

void add_external_tensors(ir::Digest& digest, const rondel_onnx::GraphProto& graph,
                          TensorReader& tensors) {
  const auto add = [&](const rondel_onnx::TensorProto& tensor) {
    if (tensor.data_location() == rondel_onnx::TensorProto::EXTERNAL &&
        tensor.data_type() != rondel_onnx::TensorProto::STRING)
      digest.add(tensors.recall(tensor).bytes());
  };
  const auto add_sparse = [&](const rondel_onnx::SparseTensorProto& sparse) {
    add(sparse.values());
    add(sparse.indices());
  };
  for (const auto& tensor : graph.initializer()) add(tensor);
  for (const auto& sparse : graph.sparse_initializer()) add_sparse(sparse);
  for (const auto& node : graph.node()) {
    for (const auto& attribute : node.attribute()) {
      add(attribute.t());
      add_sparse(attribute.sparse_tensor());
      add_external_tensors(digest, attribute.g(), tensors);
    }
  }
}

}  // namespace

std::uint64_t fingerprint_of_file(std::span<const std::byte> bytes,
                                  const rondel_onnx::GraphProto& graph, TensorReader tensors) {
  ir::Digest digest;
  digest.add(bytes);
  add_external_tensors(digest, graph, tensors);
  return digest.fingerprint();
}

}  // namespace rondel::onnx
