// From an ONNX file to a graph. Both throw Error unless it is a whole model of an opset that rondel
// knows. Operators that rondel lacks are kept, since a session may supply them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "ir/model.h"
#include "rondel/limits.h"

namespace rondel_onnx {
class ModelProto;
}

namespace rondel::onnx {

[[nodiscard]] ir::Model load_file(const std::filesystem::path& path, const Limits& limits = {});
[[nodiscard]] ir::Model load_bytes(std::span<const std::byte> bytes, const Limits& limits = {});

// Their first step, on under 2 GiB. False if the bytes are no such message.
[[nodiscard]] bool parse_model(std::span<const std::byte> bytes, rondel_onnx::ModelProto& proto);

}  // namespace rondel::onnx
