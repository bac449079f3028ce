// Writing a model's file again, with other weights.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "graph/model.h"
#include "onnx/tensor_proto.h"

namespace rondel_onnx {
class ModelProto;
}

namespace rondel::onnx {

// The file without the raw elements of its outermost initializers, which the imported model holds,
// and with any other external data inside it. Null if that is 2 GiB or more. It changes `proto`.
[[nodiscard]] std::shared_ptr<const std::string> outline_of(rondel_onnx::ModelProto& proto,
                                                            TensorReader tensors);

// The file of a model that no pass has touched, with `replaced` for the initializers of those
// names. It holds all of its data. Throws Error if the model has no outline, or the file would be
// too large.
[[nodiscard]] std::string file_of(const graph::Model& model, const NamedTensors& replaced);

// A file that is there already stays until the new one is whole. Throws Error if that fails.
void write_file(const std::filesystem::path& path, const std::string& bytes);

}  // namespace rondel::onnx
