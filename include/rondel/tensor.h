#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace rondel {

enum class DType : std::uint8_t {
  kFloat32,
  kFloat64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kBool,
  kFloat16,
  kString,    // See Tensor::of_strings(). An element is a `const std::string*`, or null for "".
  kSequence,  // See Tensor::of_items(). Its shape and its bytes are rondel's own affair.
};

// An element of kFloat16: IEEE 754's binary16.
struct Half {
  Half() = default;
  // Rounds to the nearest.
  explicit Half(double value) noexcept;
  explicit operator float() const noexcept;

  std::uint16_t bits = 0;
};

// NumPy's name for the type, such as "float32"; or "string" or "sequence".
[[nodiscard]] std::string_view name_of(DType dtype) noexcept;
[[nodiscard]] std::size_t size_of(DType dtype) noexcept;
// The type with NumPy's kind letter ('f', 'i', 'u' or 'b') and size. Throws Error if there is none.
[[nodiscard]] DType dtype_from_kind(char kind, std::size_t bytes);
// Such a letter, or 'S' for strings and 'L' for a sequence.
[[nodiscard]] char kind_of(DType dtype) noexcept;

template <class T>
[[nodiscard]] constexpr DType dtype_of() noexcept {
  static_assert((std::is_arithmetic_v<T> || std::is_same_v<T, Half>)&&sizeof(T) <= 8);
  constexpr int kSizeRank = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_same_v<T, Half>) {
    return DType::kFloat16;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  } else {
    return DType(static_cast<int>(std::is_signed_v<T> ? DType::kInt8 : DType::kUint8) + kSizeRank);
  }
}

using Shape = std::vector<std::int64_t>;

// No tensor passes these. A model is held to its Limits, which are lower unless raised.
inline constexpr std::size_t kMaxRank = 32;
inline constexpr std::int64_t kMaxTensorBytes = std::int64_t{1} << 40;

// Such as "[3, 1, 8]".
[[nodiscard]] std::string to_string(const Shape& shape);
// Throws Error if a dimension is negative or a limit above is passed.
[[nodiscard]] std::size_t byte_size(DType dtype, const Shape& shape);

class WeightStore;

// A dense array in C order. It is a handle: copies share their elements.
class Tensor {
 public:
  // Float32 of shape [0].
  Tensor() = default;
  // Allocates, and leaves the elements unset.
  Tensor(DType dtype, Shape shape);

  [[nodiscard]] static Tensor zeros(DType dtype, Shape shape);
  // Refers to the caller's elements, which rondel never writes. They must be aligned for their
  // type and outlive the tensor, unless `owner` keeps them alive.
  [[nodiscard]] static Tensor borrow(DType dtype, Shape shape, const void* elements,
                                     const std::shared_ptr<const void>& owner = {});
  // Throws Error unless there is one value for each element of `shape`.
  template <class T>
  [[nodiscard]] static Tensor copy_of(const Shape& shape, const std::vector<T>& values) {
    return copy_bytes(dtype_of<T>(), shape, std::as_bytes(std::span(values)));
  }
  [[nodiscard]] static Tensor copy_bytes(DType dtype, Shape shape,
                                         std::span<const std::byte> bytes);
  // Throws Error unless there is one string, of any bytes, for each element of `shape`.
  [[nodiscard]] static Tensor of_strings(Shape shape, std::vector<std::string> strings);
  // An ONNX sequence of copies of these. Throws Error unless they have one element type.
  [[nodiscard]] static Tensor of_items(const std::vector<Tensor>& items);

  // A copy with elements of its own. Unlike copy_bytes(), it also copies the text of strings.
  [[nodiscard]] Tensor clone() const;

  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return {elements(), bytes_}; }
  [[nodiscard]] std::span<std::byte> mutable_bytes() noexcept { return {elements(), bytes_}; }

  // Both throw Error unless T is the element type.
  template <class T>
  [[nodiscard]] std::span<const T> values() const {
    expect(dtype_of<T>());
    return {reinterpret_cast<const T*>(elements()), bytes_ / sizeof(T)};
  }
  template <class T>
  [[nodiscard]] std::span<T> mutable_values() {
    expect(dtype_of<T>());
    return {reinterpret_cast<T*>(elements()), bytes_ / sizeof(T)};
  }

  // Both throw Error unless it is of kString, or of kSequence. The texts last as long as its
  // elements do, and the items share those.
  [[nodiscard]] std::vector<std::string_view> strings() const;
  [[nodiscard]] std::vector<Tensor> items() const;

  // A run of this tensor's elements under another shape, without a copy.
  [[nodiscard]] Tensor view(Shape shape, std::size_t first_element = 0) const;

 private:
  friend WeightStore;

  Tensor(DType dtype, Shape shape, std::shared_ptr<std::byte> data);
  void expect(DType dtype) const;
  void keep_elements() const noexcept;
  [[nodiscard]] std::byte* elements() const noexcept {
    if (store_ != nullptr) keep_elements();
    return data_.get();
  }

  DType dtype_ = DType::kFloat32;
  Shape shape_{0};
  std::size_t bytes_ = 0;
  std::shared_ptr<std::byte> data_;
  WeightStore* store_ = nullptr;  // Set for a model's large weights. `data_` keeps it alive.
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

}  // namespace rondel
