// Tensors in .npy and .npz files. An Error names the file.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rondel/tensor.h"

namespace rondel::cli {

// Stored or compressed.
[[nodiscard]] NamedTensors read_npz(const std::string& path);

// From the bytes of a .npy file, or of a .npz the array called `name` or else its only one.
[[nodiscard]] Tensor parse_array(std::string_view file, const std::string& name);

// Calls `parse` on the file's bytes, and puts the file's name in front of any Error.
void parse_file(const std::string& path, const std::function<void(std::string_view)>& parse);

// Throws Error if `output` is one of the files that a command reads.
void refuse_overwriting(const std::string& output, const std::vector<std::string>& inputs);

// An existing file is replaced only once the new one is whole.
void write_npz(const std::string& path, const NamedTensors& tensors);

}  // namespace rondel::cli
