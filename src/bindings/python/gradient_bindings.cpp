#include "gradient_bindings.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "calls.h"

namespace rondel::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Names = std::optional<std::vector<std::string>>;

// In C++ an empty list stands for all, as None does here.
std::vector<std::string> names_or_all(const Names& names, const char* argument) {
  if (names && names->empty())
    throw Error(ErrorCode::kInvalidArgument,
                std::string("expected None or some names for ") + argument + ", got none");
  return names.value_or(std::vector<std::string>{});
}

// So that a list is converted to the tensor's type.
std::vector<TensorInfo> declarations_of(const NamedTensors& tensors) {
  std::vector<TensorInfo> infos;
  for (const auto& [name, tensor] : tensors) infos.push_back({name, tensor.dtype()});
  return infos;
}

nb::dict named_arrays(const NamedTensors& tensors, bool copies = false) {
  nb::dict arrays;
  for (const auto& [name, t] : tensors) arrays[nb::cast(name)] = to_array(copies ? t.clone() : t);
  return arrays;
}

nb::dict session_gradients(const PythonSession& self, nb::handle input_feed,
                           nb::handle output_gradients, const Names& wrt, bool checkpoints,
                           std::optional<double> timeout, nb::handle cancel) {
  const Session session = self.present();
  const Feeds feeds(input_feed, session.get_inputs());
  const Feeds given(output_gradients, session.get_outputs());
  const std::vector<std::string> names = names_or_all(wrt, "wrt");
  return named_arrays(Interruptions(timeout, cancel).run([&](const RunOptions& options) {
    return session.gradients(feeds.tensors(), given.tensors(), names, {checkpoints, options});
  }));
}

Tape record_tape(const PythonSession& self, nb::handle input_feed, const Names& wrt,
                 const Names& output_names, bool checkpoints, std::optional<double> timeout,
                 nb::handle cancel) {
  const Session session = self.present();
  const Feeds feeds(input_feed, session.get_inputs());
  const std::vector<std::string> names = names_or_all(wrt, "wrt");
  const std::vector<std::string> outputs = names_or_all(output_names, "output_names");
  return Interruptions(timeout, cancel).run([&](const RunOptions& options) {
    return session.record(feeds.tensors(), names, outputs, {checkpoints, options});
  });
}

nb::dict tape_gradients(const Tape& tape, nb::handle output_gradients,
                        std::optional<double> timeout, nb::handle cancel) {
  const Feeds given(output_gradients, declarations_of(tape.outputs()));
  return named_arrays(Interruptions(timeout, cancel).run([&](const RunOptions& options) {
    return tape.gradients(given.tensors(), options);
  }));
}

// It keeps the GIL, so that of two threads' replacements neither is lost.
void set_weights(PythonSession& self, nb::handle weights) {
  const Feeds given(weights, declarations_of(self.weights()));
  if (given.tensors().empty()) return;
  static_cast<Session&>(self) = *self.latest = self.with_weights(given.tensors());
  self.has_new_weights = true;
}

}  // namespace

nb::bytes onnx_bytes(const PythonSession& session) {
  const auto bytes = without_gil([present = session.present()] { return present.to_onnx(); });
  return nb::bytes(bytes.data(), bytes.size());
}

void bind_gradients(nb::module_& m, nb::class_<PythonSession>& session) {
  nb::class_<Tape>(m, "Tape", "A run's outputs, with all that its backward pass needs.")
      .def_prop_ro(
          "outputs", [](const Tape& tape) { return named_arrays(tape.outputs()); },
          "The outputs of the recorded run, by name.")
      .def("gradients", tape_gradients, "output_gradients"_a.none(), nb::kw_only(),
           "timeout"_a = nb::none(), "cancel"_a = nb::none(),
           "From a loss's gradients for some of the outputs, those that were asked for.");
  session
      .def(
          "gradients", session_gradients, "input_feed"_a.none(), "output_gradients"_a.none(),
          "wrt"_a = nb::none(), nb::kw_only(), "checkpoints"_a = false, "timeout"_a = nb::none(),
          "cancel"_a = nb::none(),
          "From a loss's gradients for some outputs, a dict of those for the inputs and weights in "
          "`wrt`, or for trainable_weights().")
      .def("record", record_tape, "input_feed"_a.none(), "wrt"_a = nb::none(),
           "output_names"_a = nb::none(), nb::kw_only(), "checkpoints"_a = false,
           "timeout"_a = nb::none(), "cancel"_a = nb::none(),
           "The forward half of gradients(), as a Tape, for a loss that needs the outputs first.")
      .def(
          "get_weights",
          [](const PythonSession& self) { return named_arrays(self.present().weights(), true); },
          "Copies of the floats in initializers and Constant nodes, by name.")
      .def(
          "trainable_weights",
          [](const PythonSession& self) {
            return without_gil([present = self.present()] { return present.trainable_weights(); });
          },
          "The names of the weights that are trained where none is named.")
      .def("set_weights", set_weights, "weights"_a.none(),
           "Replaces some weights. Calls in progress keep the old ones, as streams do until reset.")
      .def("to_onnx", onnx_bytes, "The model's file with the present weights, as bytes.")
      .def(
          "save",
          [](const PythonSession& self, const std::filesystem::path& path) {
            without_gil([&, present = self.present()] { present.save(path); });
          },
          "path"_a, "Writes the model's file with the present weights.");
}

}  // namespace rondel::python
