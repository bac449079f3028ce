#include "ir/element_codes.h"

#include <array>
#include <optional>

#include "base/fail.h"

namespace rondel::ir {

DType dtype_from_onnx(Index code) {
  using enum DType;
  struct Row {
    std::optional<DType> dtype;
    const char* lacking = nullptr;
  };
  static constexpr std::array<Row, 17> kByCode{{{{}, "undefined"},
                                                {kFloat32},
                                                {kUint8},
                                                {kInt8},
                                                {kUint16},
                                                {kInt16},
                                                {kInt32},
                                                {kInt64},
                                                {kString},
                                                {kBool},
                                                {kFloat16},
                                                {kFloat64},
                                                {kUint32},
                                                {kUint64},
                                                {{}, "complex64"},
                                                {{}, "complex128"},
                                                {kFloat32}}};
  const bool listed = code >= 0 && code < std::ssize(kByCode);
  if (listed && kByCode[code].dtype) return *kByCode[code].dtype;
  fail(ErrorCode::kUnsupported,
       "expected elements of 16, 32 or 64-bit floats, integers, bools or strings, got {}",
       listed ? kByCode[code].lacking : fmt::format("ONNX type {}", code));
}

}  // namespace rondel::ir
