#include "npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "rondel/error.h"

namespace rondel::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

[[noreturn]] void refuse(const std::string& message) {
  throw Error(ErrorCode::kInvalidInput, message);
}

[[noreturn]] void refuse_header(std::string_view expected, std::string_view got) {
  refuse(fmt::format("expected {} in the .npy header, got {:?}", expected, got.substr(0, 80)));
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.size(), text.find_first_not_of(characters)));
}

// The header is a Python dict. This gives its text from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  if (at == std::string_view::npos) refuse_header(key, header);
  return skip(header.substr(at + key.size()), "'\": ");
}

bool take_number(std::string_view& text, std::int64_t& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc{};
}

// Such as "<f4": byte order, kind and size.
DType read_dtype(std::string_view descr) {
  std::string_view rest = descr.substr(std::min<std::size_t>(2, descr.size()));
  std::int64_t bytes = 0;
  if (descr.find_first_of("<>|=") != 0 || !take_number(rest, bytes)) {
    refuse_header("a type of numbers or bools", descr.substr(0, descr.find_first_of("'\"", 3)));
  }
  return dtype_from_kind(descr[1], bytes);
}

Shape read_shape(std::string_view tuple) {
  if (!tuple.starts_with('(')) refuse_header("a shape", tuple);
  Shape shape;
  // Python 2 wrote an L after each number.
  for (auto rest = skip(tuple, "( "); !rest.starts_with(')'); rest = skip(rest, "L, ")) {
    if (!take_number(rest, shape.emplace_back())) refuse_header("a shape", tuple);
  }
  return shape;
}

Tensor from_fortran_order(const Tensor& stored) {
  Tensor tensor(stored.dtype(), stored.shape());
  const Shape& shape = stored.shape();
  const std::size_t size = size_of(stored.dtype());
  for (std::size_t from = 0; from < stored.bytes().size() / size; ++from) {
    std::size_t to = 0;
    std::size_t rest = from;
    for (const std::int64_t extent : shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::copy_n(&stored.bytes()[from * size], size, &tensor.mutable_bytes()[to * size]);
  }
  return tensor;
}

}  // namespace

Tensor parse_npy(std::string_view file) {
  if (!file.starts_with(kMagic) || file.size() < 12 || file[6] < 1 || file[6] > 3) {
    refuse(fmt::format("expected a .npy file, as numpy.save writes, got {} bytes starting {:?}",
                       file.size(), file.substr(0, 24)));
  }
  const std::size_t header_start = file[6] == 1 ? 10 : 12;
  std::size_t header_size = 0;  // Little-endian, from byte 8.
  for (std::size_t i = header_start; i-- > 8;)
    header_size = header_size << 8 | static_cast<unsigned char>(file[i]);
  if (header_size > file.size() - header_start) {
    refuse(fmt::format("expected a .npy header of {} bytes, got {}", header_size,
                       file.size() - header_start));
  }
  const std::string_view header = file.substr(header_start, header_size);
  const std::string_view descr = value_of(header, "descr");
  const std::string_view order = value_of(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False"))
    refuse_header("True or False", order);

  Tensor tensor =
      Tensor::copy_bytes(read_dtype(descr), read_shape(value_of(header, "shape")),
                         std::as_bytes(std::span(file.substr(header_start + header_size))));
  const std::size_t size = size_of(tensor.dtype());
  for (std::size_t at = 0; descr[0] == '>' && at < tensor.bytes().size(); at += size) {
    std::ranges::reverse(tensor.mutable_bytes().subspan(at, size));
  }
  return order.starts_with("True") ? from_fortran_order(tensor) : tensor;
}

std::string to_npy(const Tensor& tensor) {
  const std::size_t size = size_of(tensor.dtype());
  std::string header =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size == 1 ? '|' : '<', kind_of(tensor.dtype()), size,
                  fmt::join(tensor.shape(), ", "), tensor.shape().size() == 1 ? "," : "");
  header.append(63 - (10 + header.size()) % 64, ' ') +=
      '\n';  // The data starts on a multiple of 64.
  std::string file(kMagic);
  file +=
      {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  file += header;
  return file.append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
}

}  // namespace rondel::cli
