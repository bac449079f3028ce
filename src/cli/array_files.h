// Tensors in .npy and .npz files. An Error names the file.
#pragma once

#include <string>
#include <vector>

#include "rondel/tensor.h"

namespace rondel::cli {

// Stored or compressed.
[[nodiscard]] NamedTensors read_npz(const std::string& path);

// A .npy file, or from a .npz the array called `name` or else its only one. The content tells
// which.
[[nodiscard]] Tensor read_array(const std::string& path, const std::string& name);

// Throws Error if `output` is one of the files that a command reads.
void refuse_overwriting(const std::string& output, const std::vector<std::string>& inputs);

// An existing file is replaced only once the new one is whole.
void write_npz(const std::string& path, const NamedTensors& tensors);

}  // namespace rondel::cli
