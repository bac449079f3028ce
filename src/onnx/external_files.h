#pragma once

#include <filesystem>
#include <string>

namespace rondel::onnx {

// The file that `location` names for the model in `model_file`, which is an absolute path. Throws
// Error if it is not there, or if ".." or a link would lead elsewhere.
[[nodiscard]] std::filesystem::path external_file(const std::filesystem::path& model_file,
                                                  const std::string& location);

}  // namespace rondel::onnx
