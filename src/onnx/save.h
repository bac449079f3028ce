// Writing a model's file again, with other weights.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "ir/model.h"
#include "onnx/tensor_proto.h"

namespace rondel_onnx {
class ModelProto;
}

namespace rondel::onnx {

// `proto` is what `bytes` parse to, unless it `was_rewritten` since, and `tensors` is the reader
// that imported it. It is left changed.
[[nodiscard]] std::shared_ptr<const ir::FileOutline> outline_of(std::span<const std::byte> bytes,
                                                                rondel_onnx::ModelProto& proto,
                                                                bool was_rewritten,
                                                                TensorReader& tensors);

// The model's file, with `replaced` for the weights of those names, and its external data
// inside it. Throws Error if the model has no outline, or the file would be too large.
[[nodiscard]] std::string file_of(const ir::Model& model, const NamedTensors& replaced);

// A file that is there already stays until the new one is whole. Throws Error if that fails.
void write_file(const std::filesystem::path& path, const std::string& bytes);

}  // namespace rondel::onnx
