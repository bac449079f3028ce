// The extension behind the rondel package. rondel/_core.pyi has its signatures.
#include <fmt/core.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "arrays.h"
#include "model_bindings.h"
#include "rondel/session.h"

namespace rondel::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

void open_session(Session* self, nb::handle source, std::optional<int> threads,
                  const std::string& precision, const std::string& device,
                  std::string_view strategy, std::string_view partition,
                  const std::optional<Limits>& limits, int cuda_streams,
                  std::string_view cuda_assignment, bool cuda_tf32, int cuda_block_steps) {
  SessionOptions options{threads.value_or(0), precision, device, strategy_from_name(strategy),
                         partition_from_name(partition)};
  options.limits = limits.value_or(Limits{});
  options.cuda = {cuda_streams, stream_assignment_from_name(cuda_assignment), cuda_tf32,
                  cuda_block_steps};
  const Model model = model_from(source, limits);
  without_gil([&] { return new (self) Session(model, options); });
}

nb::list run(const Session& session, const std::optional<std::vector<std::string>>& output_names,
             nb::handle input_feed) {
  const Feeds feeds(input_feed, session.get_inputs());
  nb::list arrays;
  for (Tensor& output : without_gil([&] {
         return output_names ? session.run(*output_names, feeds.tensors())
                             : session.run(feeds.tensors());
       })) {
    arrays.append(to_array(std::move(output)));
  }
  return arrays;
}

// Without the GIL two Python threads could be in one stream at once, so each has a lock.
class SharedStream {
 public:
  SharedStream(const Session& session, const StatePairs& states)
      : session_(session), stream_(session.stream(states)) {}

  template <NamedTensors (Stream::*kPush)(const NamedTensors&)>
  nb::dict push(nb::handle input_feed) {
    const Feeds feeds(input_feed, session_.get_inputs());
    nb::dict arrays;
    for (auto& [name, output] : locked([&] { return (stream_.*kPush)(feeds.tensors()); })) {
      arrays[nb::cast(name)] = to_array(std::move(output));
    }
    return arrays;
  }

  void reset() {
    locked([&] { stream_.reset(); });
  }

 private:
  template <class Work>
  std::invoke_result_t<Work> locked(const Work& work) {
    const nb::gil_scoped_release released;
    const std::lock_guard lock(mutex_);
    return work();
  }

  Session session_;
  Stream stream_;
  std::mutex mutex_;
};

nb::object shape_of(const TensorInfo& info) {
  if (!info.shape) return nb::none();
  nb::list shape;
  for (const Dimension& dimension : *info.shape) {
    shape.append(dimension.extent || dimension.symbol.empty() ? nb::cast(dimension.extent)
                                                              : nb::cast(dimension.symbol));
  }
  return shape;
}

std::string onnx_type_of(const TensorInfo& info) {
  if (kind_of(info.dtype) == 'f' && info.dtype != DType::kFloat16)
    return info.dtype == DType::kFloat32 ? "tensor(float)" : "tensor(double)";
  return fmt::format("tensor({})", name_of(info.dtype));
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own signature.
NB_MODULE(_core, m) {
  const nb::exception<Error> error(m, "Error", PyExc_RuntimeError);
  error.attr("__module__") = "rondel";
  error.attr("__doc__") = "Every refusal. The message names the cause.";
  m.attr("__version__") = version();
  m.def("supported_operators", supported_operators, "The ONNX operators that rondel has, sorted.");

  nb::class_<TensorInfo>(m, "TensorInfo", "An input or output as the model declares it.")
      .def_ro("name", &TensorInfo::name)
      .def_prop_ro("shape", shape_of, "Each dimension's extent, its name if it is free, or None.")
      .def_prop_ro("type", onnx_type_of, "As ONNX Runtime spells it, such as 'tensor(float)'.")
      .def_prop_ro(
          "dtype", [](const TensorInfo& info) { return name_of(info.dtype); },
          "As NumPy spells it, such as 'float32'.")
      .def("__repr__", [](const TensorInfo& info) {
        return fmt::format("<{}: {}>", info.name, describe_type(info));
      });

  bind_model(m);

  nb::class_<SharedStream>(m, "Stream", "One signal's way through a streaming model.")
      .def("push", &SharedStream::push<&Stream::push>, "feeds"_a.none(),
           "Takes the inputs that are not state, and returns the outputs that are not.")
      .def("push_many", &SharedStream::push<&Stream::push_many>, "stacked_feeds"_a.none(),
           "Many pushes, stacked on a new leading axis, as are the outputs.")
      .def("reset", &SharedStream::reset, "Sets the state back to zeros.");

  nb::class_<Session>(m, "Session",
                      "A loaded ONNX model. Any number of threads may call it at once.")
      .def("__init__", open_session, "path_or_bytes"_a.none(), "threads"_a = nb::none(),
           "precision"_a = "fp32", "device"_a = "cpu", nb::kw_only(), "strategy"_a = "auto",
           "partition"_a = "chains", "limits"_a = nb::none(),
           "cuda_streams"_a = CudaOptions{}.streams, "cuda_assignment"_a = "layer",
           "cuda_tf32"_a = false, "cuda_block_steps"_a = 0)
      .def("run", run, "output_names"_a.none(), "input_feed"_a.none(),
           "The named outputs, or all of them for None, as a list of arrays.")
      .def("get_inputs", &Session::get_inputs, nb::rv_policy::copy)
      .def("get_outputs", &Session::get_outputs, nb::rv_policy::copy)
      .def(
          "stream",
          [](const Session& session, const StatePairs& states) {
            return new SharedStream(session, states);
          },
          "states"_a, "A Stream. `states` maps each state input to the output that feeds it.")
      .def_prop_ro("threads", &Session::threads, "The most threads that one call uses.")
      .def_prop_ro("instruction_set", &Session::instruction_set, "'avx512', 'avx2' or 'portable'.");
}

}  // namespace rondel::python
