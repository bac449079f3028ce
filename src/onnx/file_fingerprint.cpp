#include "onnx/file_fingerprint.h"

#include "base/weight_store.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

void add_external_tensors(ir::Digest& digest, const rondel_onnx::GraphProto& graph,
                          TensorReader& tensors) {
  const auto add = [&](const rondel_onnx::TensorProto& tensor) {
    if (tensor.data_location() != rondel_onnx::TensorProto::EXTERNAL ||
        tensor.data_type() == rondel_onnx::TensorProto::STRING)
      return;
    WeightStore::read_once(tensors.recall(tensor), [&](const Tensor& elements) {
      digest.add(elements.bytes());
      return WeightStore::SharedCopy();
    });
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

std::uint64_t fingerprint_of_file(ir::Digest digest, const rondel_onnx::GraphProto& graph,
                                  TensorReader& tensors) {
  add_external_tensors(digest, graph, tensors);
  return digest.fingerprint();
}

}  // namespace rondel::onnx
