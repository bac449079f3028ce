#include "rondel/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/memory.h"

namespace rondel {
namespace {

struct DTypeRow {
  std::string_view name;
  char kind;
  std::size_t bytes;
};

// In the order of DType.
constexpr std::array<DTypeRow, 14> kDTypes{{{"float32", 'f', 4},
                                            {"float64", 'f', 8},
                                            {"int8", 'i', 1},
                                            {"int16", 'i', 2},
                                            {"int32", 'i', 4},
                                            {"int64", 'i', 8},
                                            {"uint8", 'u', 1},
                                            {"uint16", 'u', 2},
                                            {"uint32", 'u', 4},
                                            {"uint64", 'u', 8},
                                            {"bool", 'b', 1},
                                            {"float16", 'f', 2},
                                            {"string", 'S', sizeof(void*)},
                                            {"sequence", 'L', 1}}};

const DTypeRow& row_of(DType dtype) noexcept { return kDTypes[static_cast<std::size_t>(dtype)]; }

}  // namespace

std::string_view name_of(DType dtype) noexcept { return row_of(dtype).name; }
std::size_t size_of(DType dtype) noexcept { return row_of(dtype).bytes; }
char kind_of(DType dtype) noexcept { return row_of(dtype).kind; }

DType dtype_from_kind(char kind, std::size_t bytes) {
  for (std::size_t i = 0; i < static_cast<std::size_t>(DType::kString); ++i) {
    if (kDTypes[i].kind == kind && kDTypes[i].bytes == bytes) return static_cast<DType>(i);
  }
  fail(ErrorCode::kInvalidInput,
       "expected elements of float16, float32, float64, an integer type or bool, got NumPy type {}",
       quote(fmt::format("{}{}", kind, bytes)));
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::size_t byte_size(DType dtype, const Shape& shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorCode::kLimitExceeded, "a tensor has {} dimensions; the limit is {}", shape.size(),
         kMaxRank);
  }
  // Zeros count as ones towards the limit, so that no stride of an empty tensor overflows either.
  auto bytes = static_cast<Index>(size_of(dtype));
  bool empty = false;
  for (const Index extent : shape) {
    if (extent < 0) {
      fail(ErrorCode::kInvalidInput, "shape {} has a negative dimension", to_string(shape));
    }
    empty |= extent == 0;
    if (__builtin_mul_overflow(bytes, std::max<Index>(extent, 1), &bytes) ||
        bytes > kMaxTensorBytes) {
      fail(ErrorCode::kLimitExceeded, "a {} tensor of shape {} is over the limit of {} GiB",
           name_of(dtype), to_string(shape), kMaxTensorBytes >> 30);
    }
  }
  return empty ? 0 : bytes;
}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<std::byte> data)
    : dtype_(dtype),
      shape_(std::move(shape)),
      bytes_(byte_size(dtype, shape_)),
      data_(std::move(data)) {}

Tensor::Tensor(DType dtype, Shape shape) : Tensor(dtype, std::move(shape), nullptr) {
  data_ = allocate_aligned(bytes_);
  if (dtype == DType::kString) std::fill_n(data_.get(), bytes_, std::byte{0});  // No wild pointers.
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::fill_n(tensor.data_.get(), tensor.bytes_, std::byte{0});
  return tensor;
}

Tensor Tensor::borrow(DType dtype, Shape shape, const void* elements,
                      const std::shared_ptr<const void>& owner) {
  Tensor tensor(dtype, std::move(shape),
                {owner, static_cast<std::byte*>(const_cast<void*>(elements))});
  const bool aligned = reinterpret_cast<std::uintptr_t>(elements) % size_of(dtype) == 0;
  if (tensor.bytes_ > 0 && (elements == nullptr || !aligned)) {
    fail(ErrorCode::kInvalidArgument, "expected {} elements aligned to {} bytes, got address {}",
         name_of(dtype), size_of(dtype), elements);
  }
  return tensor;
}

Tensor Tensor::copy_bytes(DType dtype, Shape shape, std::span<const std::byte> bytes) {
  if (const std::size_t needed = byte_size(dtype, shape); needed != bytes.size()) {
    fail(ErrorCode::kInvalidInput, "expected {} bytes for {} {}, got {}", needed, name_of(dtype),
         to_string(shape), bytes.size());
  }
  Tensor tensor(dtype, std::move(shape));
  std::copy(bytes.begin(), bytes.end(), tensor.data_.get());
  return tensor;
}

Tensor Tensor::clone() const {
  if (dtype_ == DType::kSequence) return of_items(items());
  if (dtype_ != DType::kString) return copy_bytes(dtype_, shape_, bytes());
  const std::vector<std::string_view> texts = strings();
  return of_strings(shape_, {texts.begin(), texts.end()});
}

Tensor Tensor::view(Shape shape, std::size_t first_element) const {
  const std::size_t element_bytes = size_of(dtype_);
  if (first_element > bytes_ / element_bytes ||
      byte_size(dtype_, shape) > bytes_ - first_element * element_bytes) {
    fail(ErrorCode::kInvalidArgument, "a view of shape {} from element {} does not fit in {}",
         to_string(shape), first_element, to_string(shape_));
  }
  Tensor part(dtype_, std::move(shape), {data_, data_.get() + first_element * element_bytes});
  part.store_ = store_;
  return part;
}

void Tensor::expect(DType dtype) const {
  if (dtype != dtype_) {
    fail(ErrorCode::kInvalidInput, "expected {} elements, got {}", name_of(dtype), name_of(dtype_));
  }
}

}  // namespace rondel
