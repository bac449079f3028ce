#include "arrays.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "rondel/error.h"

namespace rondel::python {
namespace {

namespace nb = nanobind;

// NumPy's kind letter for a buffer's format, or 0 unless that is a plain number in native order.
char kind_of_format(std::string_view format) {
  const auto among = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
  };
  if (among("efd")) return 'f';
  if (among("bhilq")) return 'i';
  if (among("BHILQ")) return 'u';
  return among("?") ? 'b' : '\0';
}

std::string text_of(nb::handle object) { return nb::cast<std::string>(nb::str(object)); }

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
    std::optional<Tensor> tensor = borrow(item.second);
    if (!tensor) {
      const auto found = std::ranges::find(declared, name, &TensorInfo::name);
      try {
        tensor = convert(item.second, found == declared.end() ? nullptr : &*found);
      } catch (const Error& error) {
        throw Error(error.code(),
                    fmt::format("input {}: {}", nb::repr(item.first).c_str(), error.what()));
      }
    }
    tensors_.emplace(name, std::move(*tensor));
  }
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
    const nb::object copy =
        nb::module_::import_("rondel._arrays")
            .attr("dense_copy")(value, declared != nullptr
                                           ? nb::cast(std::string(name_of(declared->dtype)))
                                           : nb::none());
    if (const std::optional<Tensor> tensor = borrow(copy)) return *tensor;
    came = "elements of " + text_of(copy.attr("dtype"));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    came = fmt::format("{} ({})", nb::inst_name(value).c_str(), text_of(error.value()));
  }
  throw Error(ErrorCode::kInvalidInput, fmt::format("expected {}, got {}", expected, came));
}

nb::object to_array(Tensor tensor) {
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
