#include "arrays.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "rondel/error.h"

namespace rondel::python {
namespace {

namespace nb = nanobind;

// NumPy's kind letter for a buffer's format, or 0 unless that is a plain number in native order.
char kind_of_format(std::string_view format) {
  // ctypes spells the byte order out, even where it is the machine's own.
  if (format.starts_with(std::endian::native == std::endian::little ? '<' : '>'))
    format.remove_prefix(1);
  const auto among = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
  };
  if (among("efd")) return 'f';
  if (among("bhilq")) return 'i';
  if (among("BHILQ")) return 'u';
  return among("?") ? 'b' : '\0';
}

std::string text_of(nb::handle object) { return nb::cast<std::string>(nb::str(object)); }

Tensor strings_from(nb::handle value) {
  const nb::object encoded = nb::module_::import_("rondel._arrays").attr("encode_strings")(value);
  Shape shape;
  for (const nb::handle extent : encoded[0]) shape.push_back(nb::cast<std::int64_t>(extent));
  std::vector<std::string> strings;
  for (const nb::handle item : encoded[1]) {
    const auto bytes = nb::borrow<nb::bytes>(item);
    strings.emplace_back(bytes.c_str(), bytes.size());
  }
  return Tensor::of_strings(std::move(shape), std::move(strings));
}

nb::object array_of_strings(const Tensor& tensor) {
  nb::list shape;
  for (const std::int64_t extent : tensor.shape()) shape.append(extent);
  nb::list encoded;
  for (const std::string_view text : tensor.strings())
    encoded.append(nb::bytes(text.data(), text.size()));
  return nb::module_::import_("rondel._arrays").attr("decode_strings")(shape, encoded);
}

}  // namespace

Feeds::Feeds(nb::handle dict, const std::vector<TensorInfo>& declared) {
  if (!nb::isinstance<nb::dict>(dict) && !nb::hasattr(dict, "keys")) {
    throw Error(ErrorCode::kInvalidInput,
                fmt::format("expected a dict of input names and arrays, got {}",
                            nb::inst_name(dict).c_str()));
  }
  const nb::dict items;  // A copy, which no other thread changes while an array is converted.
  if (PyDict_Update(items.ptr(), dict.ptr()) != 0) throw nb::python_error();
  for (const auto item : items) {
    const std::string name = text_of(item.first);
    const auto found = std::ranges::find(declared, name, &TensorInfo::name);
    try {
      tensors_.emplace(name, take(item.second, found == declared.end() ? nullptr : &*found));
    } catch (const Error& error) {
      throw Error(error.code(),
                  fmt::format("input {}: {}", nb::repr(item.first).c_str(), error.what()));
    }
  }
}

Tensor Feeds::take(nb::handle value, const TensorInfo* declared) {
  if (declared != nullptr && declared->dtype == DType::kSequence) {
    if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
      throw Error(ErrorCode::kInvalidInput,
                  fmt::format("expected {} as a list, got {}", describe_type(*declared),
                              nb::inst_name(value).c_str()));
    }
    const TensorInfo item_info{declared->name, declared->item_dtype};
    std::vector<Tensor> items;
    for (const nb::handle item : nb::tuple(value)) items.push_back(take(item, &item_info));
    return Tensor::of_items(items);
  }
  std::optional<Tensor> tensor;
  if (declared == nullptr || declared->dtype != DType::kString) tensor = borrow(value);
  return tensor ? std::move(*tensor) : convert(value, declared);
}

std::optional<Tensor> Feeds::borrow(nb::handle array) {
  Py_buffer& buffer = views_.emplace_back().buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const char kind = kind_of_format(buffer.format);
  if (kind == '\0' || reinterpret_cast<std::uintptr_t>(buffer.buf) % buffer.itemsize != 0)
    return std::nullopt;
  return Tensor::borrow(dtype_from_kind(kind, buffer.itemsize),
                        Shape(buffer.shape, buffer.shape + buffer.ndim), buffer.buf);
}

Tensor Feeds::convert(nb::handle value, const TensorInfo* declared) {
  const std::string expected =
      declared != nullptr ? describe_type(*declared) : "an array of numbers";
  std::string came;
  try {
    if (declared != nullptr && declared->dtype == DType::kString) return strings_from(value);
    const nb::object copy =
        nb::module_::import_("rondel._arrays")
            .attr("dense_copy")(value, declared != nullptr
                                           ? nb::cast(std::string(name_of(declared->dtype)))
                                           : nb::none());
    if (const std::optional<Tensor> tensor = borrow(copy)) return *tensor;
    if (declared == nullptr && text_of(copy.attr("dtype").attr("kind")).find_first_of("SU") == 0)
      return strings_from(copy);
    came = "elements of " + text_of(copy.attr("dtype"));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    came = fmt::format("{} ({})", nb::inst_name(value).c_str(), text_of(error.value()));
  }
  throw Error(ErrorCode::kInvalidInput, fmt::format("expected {}, got {}", expected, came));
}

nb::object to_array(Tensor tensor) {
  if (tensor.dtype() == DType::kString) return array_of_strings(tensor);
  if (tensor.dtype() == DType::kSequence) {
    nb::list items;
    for (Tensor& item : tensor.items()) items.append(to_array(std::move(item)));
    return items;
  }
  using Code = nb::dlpack::dtype_code;
  const char kind = kind_of(tensor.dtype());
  Code code = kind == 'f' ? Code::Float : Code::Bool;
  if (kind == 'i' || kind == 'u') code = kind == 'i' ? Code::Int : Code::UInt;
  const nb::dlpack::dtype dtype{static_cast<std::uint8_t>(code),
                                static_cast<std::uint8_t>(8 * size_of(tensor.dtype())), 1};
  std::array<std::size_t, kMaxRank> shape{};
  std::ranges::copy(tensor.shape(), shape.begin());

  auto held = std::make_unique<Tensor>(std::move(tensor));
  const nb::capsule owner(held.get(), [](void* p) noexcept { delete static_cast<Tensor*>(p); });
  Tensor& owned = *held.release();
  return nb::cast(nb::ndarray<nb::numpy>(owned.mutable_bytes().data(), owned.shape().size(),
                                         shape.data(), owner, nullptr, dtype));
}

}  // namespace rondel::python
