// One pass over a model's file. It takes the fingerprint, and copies the elements of each large
// tensor straight to where they will stay, so that protobuf has only the rest to parse. The file is
// read rather than mapped, since a mapped file that is cut short ends the process.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/fingerprint.h"
#include "ir/model.h"

namespace rondel::onnx {

// The elements that were taken out of a file's tensors. Each has a short reference as its raw data.
class RawData {
 public:
  // Returns the reference.
  [[nodiscard]] std::string add(ir::FileOutline::Cut elements);
  // The bytes that a tensor's raw_data refers to, or null if it holds its own.
  [[nodiscard]] const ir::FileOutline::Cut* find(std::string_view raw_data) const;

 private:
  std::string prefix_;  // Random, so that no file's own data can pass for a reference.
  std::vector<ir::FileOutline::Cut> taken_;
};

struct ModelFile {
  std::size_t size = 0;
  std::string start;  // The first bytes, for messages.
  // The rest is set only if the file is made of whole fields.
  bool is_whole = false;
  std::string message;  // The file, with references for its large raw data.
  RawData raw_data;
  ir::Digest digest;
};

// Both throw Error for a file of 2 GiB or more, and the first for one that cannot be read.
[[nodiscard]] ModelFile read_model_file(const std::filesystem::path& path);
[[nodiscard]] ModelFile read_model_file(std::span<const std::byte> bytes);

}  // namespace rondel::onnx
