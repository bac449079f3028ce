#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondel/error.h"
#include "rondel/gradients.h"
#include "rondel/model.h"
#include "rondel/options.h"
#include "rondel/plan_report.h"
#include "rondel/profile.h"
#include "rondel/run_options.h"
#include "rondel/stream.h"
#include "rondel/tensor.h"
#include "rondel/tensor_info.h"

namespace rondel {

namespace runtime {
class Engine;
class WeightSet;
}  // namespace runtime

// Gets null and the outputs, or the exception that ended the run. It must not throw.
using RunCallback = std::function<void(std::exception_ptr, std::vector<Tensor>)>;

// A loaded model. Any number of threads may call one Session at once, and copies share the model.
// Every failure is an Error, and leaves the session as it was.
class Session {
 public:
  // Neither keeps the file or the bytes. Weights in external files need the path.
  explicit Session(const std::filesystem::path& onnx_file, const SessionOptions& options = {});
  explicit Session(std::span<const std::byte> onnx_bytes, const SessionOptions& options = {});

  explicit Session(const Model& model, const SessionOptions& options = {});

  // The inputs that must be fed. One that the model has a default for may be fed, but is not
  // listed.
  [[nodiscard]] const std::vector<TensorInfo>& get_inputs() const noexcept;
  [[nodiscard]] const std::vector<TensorInfo>& get_outputs() const noexcept;
  [[nodiscard]] const ModelMetadata& metadata() const noexcept;

  // All the outputs, in the order of get_outputs(). They own their elements. The first call makes
  // a plan, which later calls reuse, as a rule also for other lengths.
  [[nodiscard]] std::vector<Tensor> run(const NamedTensors& feeds) const;
  // The named outputs, or all of them if none is named.
  [[nodiscard]] std::vector<Tensor> run(const std::vector<std::string>& output_names,
                                        const NamedTensors& feeds,
                                        const RunOptions& options = {}) const;
  // Returns at once. A thread of the session's runs the model and then calls `done`, exactly once,
  // even if every copy of the session has gone by then. Borrowed feeds must last until that call.
  void run_async(NamedTensors feeds, RunCallback done, RunOptions options = {}) const;

  // The plan that run() would use. It runs only what the plan's shapes and branches depend on.
  [[nodiscard]] PlanReport explain(const NamedTensors& feeds) const;
  // Runs the model about ten times, and times its tasks and operators.
  [[nodiscard]] Profile profile(const NamedTensors& feeds) const;
  // Plans for 1 to 64 cores, times that plan's tasks on one thread, and simulates their schedule.
  [[nodiscard]] Profile simulate(const NamedTensors& feeds, int cores) const;

  // Carries a model's state from call to call. It finds the pairs of state inputs and outputs in
  // the graph's data flow. It throws Error if they are in doubt, or if a stream with those pairs
  // would not give what one long call gives.
  [[nodiscard]] Stream stream() const;
  // With these pairs, each push is one call of the model. With none, the model is taken to be
  // exported on whole sequences, and the stream keeps what makes chunks of any length give what one
  // long call gives. Throws Error, naming the node, if such a model looks ahead in time or uses the
  // sequence's length.
  [[nodiscard]] Stream stream(const StatePairs& states) const;
  // The same, where the model leaves it in doubt which axes of its inputs are time.
  [[nodiscard]] Stream stream_along(const TimeAxes& time_axes) const;
  // A stream that keeps nothing, so that each push gives what run() gives. With push_streams(),
  // copies of it let independent calls share matrix products.
  [[nodiscard]] Stream stateless_stream() const;

  // From the gradients of a loss with respect to some outputs, those with respect to `wrt`: float
  // inputs and weights, or if none is named trainable_weights(). A weight in `wrt` may be
  // fed, for this call alone. It runs on the CPU with unrounded weights, whatever the options.
  // Throws Error, naming the node, if an operator on the way has no gradient.
  [[nodiscard]] NamedTensors gradients(const NamedTensors& feeds,
                                       const NamedTensors& output_gradients,
                                       const std::vector<std::string>& wrt = {},
                                       const GradientOptions& options = {}) const;
  // The first half of that, for a loss that needs the outputs first: the named ones, or all that
  // are floats if none is named.
  [[nodiscard]] Tape record(const NamedTensors& feeds, const std::vector<std::string>& wrt = {},
                            const std::vector<std::string>& output_names = {},
                            const GradientOptions& options = {}) const;

  // The floats in initializers and Constant nodes, at any depth. Their elements are the session's,
  // and must not be written.
  [[nodiscard]] const NamedTensors& weights() const noexcept;
  // The sorted names of those that are parameters, and not statistics or the graph's own constants.
  [[nodiscard]] const std::vector<std::string>& trainable_weights() const;
  // A session with copies of these in place of the weights of the same names, types and shapes.
  // This one, its calls and its streams stay as they are. The two share the plans for gradients
  // with respect to the weights that differ, while run() plans anew. Throws Error for a weight that
  // has become NaN or infinite.
  [[nodiscard]] Session with_weights(const NamedTensors& weights) const;
  // The model's ONNX file with the present weights, and any external data, inside it. Both throw
  // Error for a model that was built or composed, or has 2 GiB or more.
  [[nodiscard]] std::vector<std::byte> to_onnx() const;
  void save(const std::filesystem::path& onnx_file) const;

  // Tells this model from others, whatever the options. Snapshots hold it. With other weights it
  // is that of the file that save() writes.
  [[nodiscard]] std::uint64_t fingerprint() const noexcept;

  // The most that one call uses.
  [[nodiscard]] int threads() const noexcept;
  // "avx512", "avx2" or "portable". RONDEL_ISA, read when the session is made, sets a ceiling.
  [[nodiscard]] std::string_view instruction_set() const noexcept;

 private:
  [[nodiscard]] const std::shared_ptr<const runtime::Engine>& engine() const;

  std::shared_ptr<const runtime::WeightSet> weight_set_;
};

// Such as "0.1.0".
[[nodiscard]] std::string_view version() noexcept;
// The ONNX operators that rondel has, sorted.
[[nodiscard]] std::vector<std::string_view> supported_operators();

}  // namespace rondel
