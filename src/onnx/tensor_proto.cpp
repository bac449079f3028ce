#include "onnx/tensor_proto.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <fstream>

#include "base/fail.h"
#include "base/limit_checks.h"
#include "base/tensor_type.h"
#include "ir/element_codes.h"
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

// Links are followed first, so neither they nor ".." can lead out of the folder.
fs::path file_within(const fs::path& folder, const std::string& location) {
  std::error_code error;
  fs::path file = fs::canonical(folder / location, error);
  if (error)
    fail(ErrorCode::kIo, "cannot read external data {}: {}", quote(location), error.message());
  const fs::path inside = file.lexically_relative(fs::canonical(folder));
  if (inside.empty() || *inside.begin() == ".." || !fs::is_regular_file(file)) {
    fail(ErrorCode::kInvalidModel,
         "expected external data in a file within the model's folder, got {}", quote(location));
  }
  return file;
}

Tensor from_external_file(const TensorProto& proto, const TensorType& type,
                          const fs::path& folder) {
  const auto needed = static_cast<std::uintmax_t>(type.bytes());
  std::string location;
  std::uintmax_t offset = 0;
  std::uintmax_t length = needed;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = decimal(entry.value());
    if (entry.key() == "length") length = decimal(entry.value());
  }
  const fs::path path = file_within(folder, location);
  const std::uintmax_t size = fs::file_size(path);
  if (length != needed || offset > size || length > size - offset) {
    fail(ErrorCode::kInvalidModel,
         "expected {} bytes for {}, got {} at offset {} of {}, which has {}", needed,
         to_string(type), length, offset, quote(location), size);
  }
  Tensor tensor(type.dtype, type.shape);
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  if (!file.read(reinterpret_cast<char*>(tensor.mutable_bytes().data()), type.bytes())) {
    fail(ErrorCode::kIo, "cannot read external data {}", quote(location));
  }
  return tensor;
}

}  // namespace

Tensor TensorReader::read(const TensorProto& proto) { return read_[&proto] = convert(proto); }

Tensor TensorReader::recall(const TensorProto& proto) {
  const auto found = read_.find(&proto);
  return found != read_.end() ? found->second : convert(proto);
}

Tensor TensorReader::convert(const TensorProto& proto) {
  const TensorType type{ir::dtype_from_onnx(proto.data_type()),
                        Shape(proto.dims().begin(), proto.dims().end())};
  check_tensor(limits_, type);
  bytes_read_ += type.bytes();
  check_memory(limits_, bytes_read_, "the weights");
  if (proto.data_location() == TensorProto::EXTERNAL) {
    if (!folder_) {
      fail(ErrorCode::kUnsupported, "its data is in another file, so load the model by its path");
    }
    return from_external_file(proto, type, *folder_);
  }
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
