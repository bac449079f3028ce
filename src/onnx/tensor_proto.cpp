#include "onnx/tensor_proto.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <fstream>

#include "base/bfloat16.h"
#include "base/fail.h"
#include "base/limit_checks.h"
#include "base/string_elements.h"
#include "base/tensor_type.h"
#include "base/weight_store.h"
#include "ir/element_codes.h"
#include "onnx/external_files.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

namespace fs = std::filesystem;
using rondel_onnx::TensorProto;

static_assert(std::endian::native == std::endian::little, "ONNX stores tensors little-endian");

template <class Field>
Tensor from_field(const Field& field, const TensorType& type) {
  if (field.size() != type.elements()) {
    fail(ErrorCode::kInvalidModel, "expected {} elements for {}, got {}", type.elements(),
         to_string(type), field.size());
  }
  Tensor tensor(type.dtype, type.shape);
  visit_dtype(type.dtype, [&]<class T>(T) {
    std::ranges::transform(field, reinterpret_cast<T*>(tensor.mutable_bytes().data()),
                           [](auto value) { return static_cast<T>(value); });
  });
  return tensor;
}

std::uintmax_t decimal(const std::string& text) {
  std::uintmax_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value);
  if (result.ec != std::errc{} || result.ptr != end) {
    fail(ErrorCode::kInvalidModel, "expected a count of bytes, got {}", quote(text));
  }
  return value;
}

Tensor from_external_file(const TensorProto& proto, const TensorType& type,
                          const fs::path& model_file, WeightArena& arena) {
  const auto needed = static_cast<std::uintmax_t>(type.bytes());
  std::string location;
  std::uintmax_t offset = 0;
  std::uintmax_t length = needed;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = decimal(entry.value());
    if (entry.key() == "length") length = decimal(entry.value());
  }
  const fs::path path = external_file(model_file, location);
  const std::uintmax_t size = fs::file_size(path);
  if (length != needed || offset > size || length > size - offset) {
    fail(ErrorCode::kInvalidModel,
         "expected {} bytes for {}, got {} at offset {} of {}, which has {}", needed,
         to_string(type), length, offset, quote(location), size);
  }
  Tensor tensor = arena.allocate(type.dtype, type.shape);
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  if (!file.read(reinterpret_cast<char*>(tensor.mutable_bytes().data()), type.bytes())) {
    fail(ErrorCode::kIo, "cannot read external data {}", quote(location));
  }
  return tensor;
}

}  // namespace

Tensor TensorReader::read(const TensorProto& proto) {
  Tensor tensor = convert(proto);
  WeightStore::adopt(tensor);
  return read_[&proto] = std::move(tensor);
}

Tensor TensorReader::recall(const TensorProto& proto) {
  const auto found = read_.find(&proto);
  return found != read_.end() ? found->second : convert(proto);
}

Tensor TensorReader::read(const rondel_onnx::SparseTensorProto& proto) {
  const Tensor values = read(proto.values());
  const Tensor indices = read(proto.indices());
  const TensorType type{values.dtype(), Shape(proto.dims().begin(), proto.dims().end())};
  count(type);
  // An index is a flat place, or has a coordinate for each axis.
  const Index given = product(values.shape());
  const Shape extents = indices.shape().size() == 2 ? type.shape : Shape{type.elements()};
  if (indices.dtype() != DType::kInt64 || product(indices.shape()) != given * std::ssize(extents)) {
    fail(ErrorCode::kInvalidModel, "expected an int64 index for each of {} sparse values, got {}",
         given, to_string(type_of(indices)));
  }
  Tensor dense = Tensor::zeros(type.dtype, type.shape);
  auto coordinate = indices.values<Index>().begin();
  for (Index i = 0; i < given; ++i) {
    Index place = 0;
    for (const Index extent : extents) {
      if (*coordinate < 0 || *coordinate >= extent)
        fail(ErrorCode::kInvalidModel, "expected a sparse index under {}, got {}", extent,
             *coordinate);
      place = place * extent + *coordinate++;
    }
    const Index size = type.element_bytes();
    std::copy_n(values.bytes().data() + i * size, size,
                dense.mutable_bytes().data() + place * size);
  }
  own_strings(dense);
  return dense;
}

void TensorReader::count(const TensorType& type) {
  check_tensor(limits_, type);
  bytes_read_ += type.bytes();
  check_memory(limits_, bytes_read_, "the weights");
}

Tensor TensorReader::four_bit_pairs(const TensorProto& proto) {
  const TensorType type{DType::kUint8, Shape(proto.dims().begin(), proto.dims().end())};
  check_tensor(limits_, type);
  return elements_of(proto, {DType::kUint8, {ceil_div(type.elements(), 2)}});
}

// Two to a byte, the first in the low half.
Tensor TensorReader::unpack_four_bits(const TensorProto& proto) {
  const bool is_signed = proto.data_type() == kInt4Code;
  const TensorType type{is_signed ? DType::kInt8 : DType::kUint8,
                        Shape(proto.dims().begin(), proto.dims().end())};
  count(type);
  const Tensor pairs = four_bit_pairs(proto);
  Tensor levels(type.dtype, type.shape);
  const std::uint8_t* from = pairs.values<std::uint8_t>().data();
  const int sign = is_signed ? 8 : 0;
  for (Index i = 0; std::byte & level : levels.mutable_bytes()) {
    level = static_cast<std::byte>(((from[i / 2] >> (i % 2 * 4) & 15) ^ sign) - sign);
    ++i;
  }
  return levels;
}

Tensor TensorReader::convert(const TensorProto& proto) {
  if (has_four_bits(proto.data_type())) return unpack_four_bits(proto);
  const TensorType type{ir::dtype_from_onnx(proto.data_type()),
                        Shape(proto.dims().begin(), proto.dims().end())};
  count(type);
  if (type.dtype == DType::kString)
    return Tensor::of_strings(type.shape, {proto.string_data().begin(), proto.string_data().end()});
  if (proto.data_type() != TensorProto::BFLOAT16) return elements_of(proto, type);
  const Tensor bits = elements_of(proto, {DType::kUint16, type.shape});
  Tensor floats(type.dtype, type.shape);
  std::ranges::transform(bits.values<std::uint16_t>(), floats.mutable_values<float>().begin(),
                         from_bfloat16);
  return floats;
}

Tensor TensorReader::elements_of(const TensorProto& proto, const TensorType& type) {
  if (proto.data_location() == TensorProto::EXTERNAL) {
    if (!model_file_) {
      fail(ErrorCode::kUnsupported, "its data is in another file, so load the model by its path");
    }
    return from_external_file(proto, type, *model_file_, arena_);
  }
  if (const ir::FileOutline::Cut* taken = raw_data_.find(proto.raw_data()))
    return WeightStore::retyped(taken->tensor, type.dtype, type.shape);
  if (proto.has_raw_data()) {
    return Tensor::copy_bytes(type.dtype, type.shape, std::as_bytes(std::span(proto.raw_data())));
  }
  switch (type.dtype) {
    case DType::kFloat32:
      return from_field(proto.float_data(), type);
    case DType::kFloat64:
      return from_field(proto.double_data(), type);
    case DType::kInt64:
      return from_field(proto.int64_data(), type);
    case DType::kUint32:
    case DType::kUint64:
      return from_field(proto.uint64_data(), type);
    default:
      return from_field(proto.int32_data(), type);
  }
}

}  // namespace rondel::onnx
