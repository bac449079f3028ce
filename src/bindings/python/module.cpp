// The extension behind the rondel package. rondel/_core.pyi has its signatures.
#include <fmt/core.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "arrays.h"
#include "calibration_bindings.h"
#include "calls.h"
#include "gradient_bindings.h"
#include "model_bindings.h"
#include "remote_bindings.h"
#include "rondel/session.h"
#include "stream_bindings.h"

namespace rondel::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

void open_session(PythonSession* self, nb::handle source, std::optional<int> threads,
                  const std::string& precision, const std::string& device,
                  std::string_view strategy, std::string_view partition,
                  const std::optional<Limits>& limits, int cuda_streams,
                  std::string_view cuda_assignment, bool cuda_tf32, int cuda_block_steps,
                  nb::handle backends, std::optional<std::uint64_t> seed) {
  SessionOptions options{threads.value_or(0), precision, device, strategy_from_name(strategy),
                         partition_from_name(partition)};
  options.limits = limits.value_or(Limits{});
  options.cuda = {cuda_streams, stream_assignment_from_name(cuda_assignment), cuda_tf32,
                  cuda_block_steps};
  options.seed = seed;
  add_backends(backends, options);
  const Model model = model_from(source, limits);
  const nb::dict named;
  named["threads"] = threads;
  named["precision"] = precision;
  named["device"] = device;
  named["strategy"] = strategy;
  named["partition"] = partition;
  named["limits"] = limits;
  named["cuda_streams"] = cuda_streams;
  named["cuda_assignment"] = cuda_assignment;
  named["cuda_tf32"] = cuda_tf32;
  named["cuda_block_steps"] = cuda_block_steps;
  if (seed) named["seed"] = seed;
  if (!backends.is_none()) named["backends"] = backends;
  new (self)
      PythonSession{without_gil([&] { return Session(model, options); }),
                    nb::module_::import_("rondel._pickling").attr("remember")(source), named};
}

nb::list run(const PythonSession& self, const std::optional<std::vector<std::string>>& output_names,
             nb::handle input_feed, std::optional<double> timeout, nb::handle cancel) {
  const Session session = self.present();
  const Feeds feeds(input_feed, session.get_inputs());
  const std::vector<std::string> all;
  nb::list arrays;
  for (Tensor& output : Interruptions(timeout, cancel).run([&](const RunOptions& options) {
         return session.run(output_names ? *output_names : all, feeds.tensors(), options);
       })) {
    arrays.append(to_array(std::move(output)));
  }
  return arrays;
}

const char* code_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::kIo:
      return "io";
    case ErrorCode::kInvalidModel:
      return "invalid_model";
    case ErrorCode::kUnsupported:
      return "unsupported";
    case ErrorCode::kInvalidInput:
      return "invalid_input";
    case ErrorCode::kInvalidArgument:
      return "invalid_argument";
    case ErrorCode::kLimitExceeded:
      return "limit_exceeded";
    case ErrorCode::kOperatorFailed:
      return "operator_failed";
    case ErrorCode::kCancelled:
      return "cancelled";
    case ErrorCode::kTimedOut:
      return "timed_out";
    case ErrorCode::kInvalidSnapshot:
      return "invalid_snapshot";
  }
  return "";
}

// Two codes have subclasses of their own, since callers handle them rather than report them.
void bind_errors(nb::module_& m) {
  static std::array<nb::handle, 3> types;  // Never freed, since the translator outlives the module.
  const auto add = [&](const char* name, const char* doc, nb::handle bases) {
    const std::string full = std::string("rondel.") + name;
    const nb::handle type = PyErr_NewExceptionWithDoc(full.c_str(), doc, bases.ptr(), nullptr);
    m.attr(name) = type;
    return type;
  };
  types[0] = add("Error", "Every refusal. The message names the cause, and `code` its kind.",
                 PyExc_RuntimeError);
  types[0].attr("code") = code_name(ErrorCode::kInvalidArgument);
  types[1] = add("Cancelled", "A call was cancelled.", types[0]);
  types[2] = add("TimedOut", "A call passed its timeout.", types[0]);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      nb::handle type = types[error.code() == ErrorCode::kCancelled ? 1 : 0];
      if (error.code() == ErrorCode::kTimedOut) type = types[2];
      // A message may quote bytes of a file, which need not be UTF-8.
      const nb::object raised = type(nb::bytes(error.what()).attr("decode")("utf-8", "replace"));
      raised.attr("code") = code_name(error.code());
      PyErr_SetObject(type.ptr(), raised.ptr());
    }
  });
}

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
  if (info.dtype == DType::kSequence)
    return fmt::format("seq({})", onnx_type_of({info.name, info.item_dtype}));
  if (kind_of(info.dtype) == 'f' && info.dtype != DType::kFloat16)
    return info.dtype == DType::kFloat32 ? "tensor(float)" : "tensor(double)";
  return fmt::format("tensor({})", name_of(info.dtype));
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own signature.
NB_MODULE(_core, m) {
  bind_errors(m);
  m.attr("__version__") = version();
  m.def("supported_operators", supported_operators, "The ONNX operators that rondel has, sorted.");

  nb::class_<TensorInfo>(m, "TensorInfo", "An input or output as the model declares it.")
      .def_ro("name", &TensorInfo::name, "The name by which it is fed or asked for.")
      .def_prop_ro("shape", shape_of, "Each dimension's extent, its name if it is free, or None.")
      .def_prop_ro("type", onnx_type_of, "As ONNX Runtime spells it, such as 'tensor(float)'.")
      .def_prop_ro(
          "dtype",
          [](const TensorInfo& info) {
            return info.dtype == DType::kString ? "object" : name_of(info.dtype);
          },
          "As NumPy spells it, such as 'float32' or, for strings, 'object'. Or 'sequence'.")
      .def("__repr__", [](const TensorInfo& info) {
        return fmt::format("<{}: {}>", info.name, describe_type(info));
      });

  bind_model(m);
  bind_calibration(m);
  bind_stream(m);

  nb::class_<PythonSession> sessions(
      m, "Session", "A loaded ONNX model. Any number of threads may call it at once.");
  bind_gradients(m, sessions);
  sessions
      .def("__init__", open_session, "path_or_bytes"_a.none(), "threads"_a = nb::none(),
           "precision"_a = "fp32", "device"_a = "cpu", nb::kw_only(), "strategy"_a = "auto",
           "partition"_a = "chains", "limits"_a = nb::none(),
           "cuda_streams"_a = CudaOptions{}.streams, "cuda_assignment"_a = "layer",
           "cuda_tf32"_a = false, "cuda_block_steps"_a = 0, "backends"_a = nb::none(),
           "seed"_a = nb::none())
      .def("run", run, "output_names"_a.none(), "input_feed"_a.none(), nb::kw_only(),
           "timeout"_a = nb::none(), "cancel"_a = nb::none(),
           "The named outputs, or all of them for None, as a list of arrays.")
      .def("get_inputs", &Session::get_inputs, nb::rv_policy::copy, "The inputs that must be fed.")
      .def("get_outputs", &Session::get_outputs, nb::rv_policy::copy,
           "The outputs, in the order in which a run gives them.")
      .def("metadata", &Session::metadata, nb::rv_policy::copy, "What the file says about itself.")
      .def(
          "stream",
          [](const PythonSession& session, const std::optional<StatePairs>& states,
             const std::optional<TimeAxes>& time_axes) {
            return open_stream(session, states, time_axes);
          },
          "states"_a = nb::none(), nb::kw_only(), "time_axes"_a = nb::none(),
          "A Stream. `states` maps each state input to the output that feeds it, and is inferred "
          "if left out. With none, the model is taken to be exported on whole sequences.")
      .def("__reduce__",
           [](const PythonSession& session) {
             const PythonSession present = session;
             const nb::object source =
                 present.has_new_weights ? onnx_bytes(present) : present.source;
             return nb::module_::import_("rondel._pickling")
                 .attr("reduce")(source, present.options, present.fingerprint());
           })
      .def_prop_ro("fingerprint", &Session::fingerprint, "Tells this model from others.")
      .def_prop_ro("threads", &Session::threads, "The most threads that one call uses.")
      .def_prop_ro("instruction_set", &Session::instruction_set, "'avx512', 'avx2' or 'portable'.");
}

}  // namespace rondel::python
