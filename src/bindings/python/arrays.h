// Between NumPy arrays and tensors. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <deque>
#include <vector>

#include "rondel/tensor.h"
#include "rondel/tensor_info.h"

namespace rondel::python {

// A dict of arrays as tensors. A C-contiguous array is borrowed, and any other is copied. A list or
// a number is converted to the type that the model declares, as in ONNX Runtime.
class Feeds {
 public:
  Feeds(nanobind::handle dict, const std::vector<TensorInfo>& declared);

  // Valid while this object lives, with or without the GIL.
  [[nodiscard]] const NamedTensors& tensors() const noexcept { return tensors_; }

 private:
  struct View {
    View() = default;
    View(const View&) = delete;
    View& operator=(const View&) = delete;
    ~View() { PyBuffer_Release(&buffer); }

    Py_buffer buffer{};
  };

  Tensor take(nanobind::handle value, const TensorInfo* declared);
  std::optional<Tensor> borrow(nanobind::handle array);
  Tensor convert(nanobind::handle value, const TensorInfo* declared);

  std::deque<View> views_;
  NamedTensors tensors_;
};

// Shares the tensor's numbers. Strings become an array of str objects, and a sequence a list.
[[nodiscard]] nanobind::object to_array(Tensor tensor);

}  // namespace rondel::python
