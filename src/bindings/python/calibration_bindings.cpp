#include "calibration_bindings.h"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <deque>

#include "arrays.h"
#include "model_bindings.h"
#include "rondel/calibration.h"
#include "rondel/error.h"

namespace rondel::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

Model calibrate_from_python(nb::handle source, nb::handle samples, double max_error,
                            std::optional<int> threads, bool verbose) {
  const Model model = model_from(source, std::nullopt);
  if (nb::hasattr(samples, "keys") || !nb::hasattr(samples, "__iter__")) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("expected a list of feeds, got {}", nb::inst_name(samples).c_str()));
  }
  std::deque<Feeds> borrowed;
  std::vector<NamedTensors> feeds;
  for (const nb::handle sample : samples) {
    const nb::handle dict(
        reinterpret_cast<PyObject*>(&PyDict_Type));  // It also reads an .npz file.
    const nb::object own = nb::hasattr(sample, "keys") ? dict(sample) : nb::borrow(sample);
    feeds.push_back(borrowed.emplace_back(own, model.get_inputs()).tensors());
  }
  const nb::object stream = nb::module_::import_("sys").attr("stderr");
  const auto show = [&](const std::string& text) {
    if (!verbose || stream.is_none()) return;
    stream.attr("write")(text);
    stream.attr("flush")();
  };
  CalibrationOptions options;
  options.session.threads = threads.value_or(0);
  options.progress = [&](int done, int total) {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    show(fmt::format("\rCalibrating: {} of {}{}", done, total, done == total ? "\n" : ""));
  };
  const Calibration result = [&] {
    const nb::gil_scoped_release released;
    return calibrate(model, feeds, max_error, options);
  }();
  show(result.table());
  return result.model;
}

}  // namespace

void bind_calibration(nb::module_& m) {
  m.def("calibrate", calibrate_from_python, "model"_a, "samples"_a, "max_error"_a, nb::kw_only(),
        "threads"_a = nb::none(), "verbose"_a = true,
        "The model, with each matrix in the narrowest precision that keeps its outputs within "
        "`max_error` of float32's. `samples` is a list of feeds. Unless `verbose` is false, it "
        "shows its progress and its choices on standard error.");
}

}  // namespace rondel::python
