// Reads a model's config.pbtxt, and the files that it names.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "model_config.pb.h"
#include "rondel/error.h"
#include "rondel/tensor.h"

namespace rondel::serve {

namespace triton = rondel_triton;

inline constexpr const char* kConfigFileName = "config.pbtxt";

struct ModelConfig {
  // Empty, as are the fields, for a model that has no such file.
  std::filesystem::path folder;
  triton::Config fields;

  [[nodiscard]] bool exists() const noexcept { return !folder.empty(); }
  // The shape that the model sees for one row: with a leading 1 if max_batch_size adds that axis,
  // and with 1 for each free extent.
  [[nodiscard]] Shape shape_of_one_row(
      const google::protobuf::RepeatedField<std::int64_t>& dims) const;
  // One row of zeros, of random numbers, or from a file in `subfolder`. Throws Error.
  [[nodiscard]] Tensor tensor_from(const triton::Data& data, std::string_view subfolder,
                                   std::int64_t max_bytes) const;
};

// Throws Error, naming the field, if the file is malformed or asks for what rondel would not do as
// Triton does.
[[nodiscard]] ModelConfig read_config(const std::filesystem::path& folder);

// Throws Error for a type that no model here can have.
[[nodiscard]] DType dtype_from(triton::DataType type);
[[nodiscard]] triton::DataType config_type_of(DType dtype);

template <class... Arguments>
[[noreturn]] void refuse_config(fmt::format_string<Arguments...> cause, Arguments&&... arguments) {
  throw Error(ErrorCode::kInvalidModel,
              fmt::format("{}: {}", kConfigFileName,
                          fmt::format(cause, std::forward<Arguments>(arguments)...)));
}

}  // namespace rondel::serve
