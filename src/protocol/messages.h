// An inference request and its answer, whichever way they travel.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "rondel/tensor.h"

namespace rondel::protocol {

// The protocol's name for the type, such as "FP32".
[[nodiscard]] std::string_view datatype_name(DType dtype) noexcept;
// Throws Refusal for one that no model here can have.
[[nodiscard]] DType dtype_named(std::string_view datatype, std::string_view tensor);

// A tensor of a message. Throws Refusal unless the bytes are as many as its shape needs.
[[nodiscard]] Tensor tensor_from_bytes(std::string_view name, DType dtype, Shape shape,
                                       std::string_view bytes);
// The same, where the shape may have one extent of -1, which the number of bytes then settles. For
// BYTES they are one string.
[[nodiscard]] Tensor tensor_from_bare_bytes(std::string_view name, DType dtype, Shape shape,
                                            std::string_view bytes);
// For a shape of one element. Throws Refusal unless the text is a value of the type.
[[nodiscard]] Tensor tensor_from_text(std::string_view name, DType dtype, Shape shape,
                                      std::string_view text);
// With its elements unset. Throws Refusal unless its shape has that many.
[[nodiscard]] Tensor tensor_for_values(std::string_view name, DType dtype, Shape shape,
                                       std::size_t values);
// A tensor's bytes in a message. Those of BYTES are each string after its length in four bytes, and
// are then kept in `storage`.
[[nodiscard]] std::string_view wire_bytes(const Tensor& tensor, std::string& storage);
[[nodiscard]] std::size_t wire_size(const Tensor& tensor);
// Throws Refusal unless the shape has that many elements.
[[nodiscard]] Tensor tensor_from_strings(std::string_view name, Shape shape,
                                         std::vector<std::string> strings);
// Throws Refusal if the name is taken.
void add_tensor(NamedTensors& tensors, std::string_view name, Tensor tensor);

// Calls visit(T{}) with the element type, unless that is BYTES.
template <class Visitor>
void with_element_type(DType dtype, const Visitor& visit) {
  const auto attempt = [&]<class... T>(T... zeros) {
    (void)((dtype == dtype_of<T>() && (visit(zeros), true)) || ...);
  };
  attempt(float{}, double{}, Half{}, bool{}, std::int8_t{}, std::int16_t{}, std::int32_t{},
          std::int64_t{}, std::uint8_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{});
}

// A value among a request's parameters. Integers that are not negative are unsigned, and anything
// that no known parameter takes is the first alternative.
using Parameter = std::variant<std::monostate, bool, std::uint64_t, std::string_view>;

struct WantedOutput {
  std::string name;
  bool is_binary = false;
};

struct InferRequest {
  // Throws Refusal for a known parameter of the wrong type. Others are ignored.
  void set_parameter(std::string_view name, const Parameter& value);

  std::string id;
  NamedTensors inputs;
  // The body of a raw binary request, whose name, type and shape only the model knows.
  std::optional<std::string> bare_input;
  std::vector<WantedOutput> outputs;  // Empty for all.
  bool binary_by_default = false;

  std::string sequence;  // A number is its decimal digits. Empty for none.
  bool starts = false;
  bool ends = false;
  std::optional<std::uint64_t> chunk;
  std::optional<std::chrono::microseconds> timeout;
};

// A tensor to be sent. It owns nothing.
struct Outgoing {
  std::string_view name;
  const Tensor* tensor = nullptr;
  bool is_binary = true;
};

struct InferResponse {
  std::string_view model;
  std::string_view version;
  std::string_view id;
  std::span<const Outgoing> outputs;
};

}  // namespace rondel::protocol
