#include "fused_node.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <span>
#include <utility>

#include "rondel/error.h"

namespace rondel::provider {
namespace {

// ONNX Runtime does not tell a provider its intra_op_num_threads. So each of `most` tasks on its
// pool waits a moment for the others, and those that meet are counted. On a busy machine the count
// may be too low, which changes no result.
int count_pool_threads(const Ort::KernelContext& context, int most) {
  using Clock = std::chrono::steady_clock;
  struct Meeting {
    int expected;
    Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(10);
    int arrived = 0;
    std::mutex mutex{};
    std::condition_variable changed{};
  } meeting{most};
  const auto attend = [](void* shared, std::size_t /*task*/) {
    Meeting& m = *static_cast<Meeting*>(shared);
    std::unique_lock lock(m.mutex);
    if (Clock::now() >= m.deadline) return;
    if (++m.arrived == m.expected) m.changed.notify_all();
    m.changed.wait_until(lock, m.deadline, [&] { return m.arrived == m.expected; });
  };
  context.ParallelFor(attend, most, 0, &meeting);
  return std::max(meeting.arrived, 1);
}

Tensor borrow_tensor(const Ort::ConstValue& value) {
  const Ort::TensorTypeAndShapeInfo type = value.GetTensorTypeAndShapeInfo();
  return Tensor::borrow(dtype_from(type.GetElementType()).value(), type.GetShape(),
                        value.GetTensorRawData());
}

void write_output(const Ort::KernelContext& context, std::size_t place, const Tensor& tensor) {
  Ort::UnownedValue output = context.GetOutput(place, tensor.shape());
  if (output.GetTensorSizeInBytes() != tensor.bytes().size())
    throw Error(ErrorCode::kUnsupported, "an output has another type than ONNX Runtime inferred");
  std::ranges::copy(tensor.bytes(), static_cast<std::byte*>(output.GetTensorMutableRawData()));
}

std::vector<const char*> c_strings(const std::vector<std::string>& names) {
  std::vector<const char*> pointers(names.size());
  std::ranges::transform(names, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace

FusedNode::FusedNode(Part part, const Ort::ConstNode& node, int threads)
    : OrtNodeComputeInfo{}, part_(std::move(part)), threads_(threads) {
  const std::vector<Ort::ConstValueInfo> inputs = node.GetInputs();
  for (std::size_t place = 0; place < inputs.size(); ++place) {
    const std::string name = inputs[place].GetName();
    if (std::ranges::count(part_.session.get_inputs(), name, &TensorInfo::name) == 0) continue;
    input_names_.push_back(name);
    input_places_.push_back(place);
  }
  for (const Ort::ConstValueInfo& output : node.GetOutputs())
    output_names_.push_back(output.GetName());

  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return status_of([&] { static_cast<FusedNode*>(self)->compute(Ort::KernelContext(context)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void FusedNode::compute(const Ort::KernelContext& context) {
  std::call_once(threads_chosen_, [&] {
    if (threads_ == 0) threads_ = count_pool_threads(context, part_.session.threads());
    if (threads_ != part_.session.threads())
      part_.session = Session(part_.model, {.threads = threads_});
  });
  if (has_fallen_back_) return run_on_onnxruntime(context);
  try {
    run_on_rondel(context);
  } catch (const Error& refusal) {
    // If the inputs are at fault this throws too, and the next call goes to rondel again.
    run_on_onnxruntime(context);
    has_fallen_back_ = true;
    log(context.GetLogger(), ORT_LOGGING_LEVEL_WARNING,
        std::string("rondel hands its part of the model back to ONNX Runtime: ") + refusal.what());
  }
}

void FusedNode::run_on_rondel(const Ort::KernelContext& context) const {
  NamedTensors feeds;
  for (std::size_t i = 0; i < input_names_.size(); ++i)
    feeds.emplace(input_names_[i], borrow_tensor(context.GetInput(input_places_[i])));
  const std::vector<Tensor> outputs = part_.session.run(output_names_, feeds);
  for (std::size_t place = 0; place < output_names_.size(); ++place)
    write_output(context, place, outputs[place]);
}

void FusedNode::run_on_onnxruntime(const Ort::KernelContext& context) {
  std::call_once(fallback_opened_, [&] {
    // A process has one environment. This refers to the user's, which outlives every session.
    const Ort::Env environment;
    const std::vector<std::byte> file = part_.session.to_onnx();
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(threads_);
    fallback_.emplace(environment, file.data(), file.size(), options);
  });
  std::vector<const OrtValue*> inputs(input_places_.size());
  std::ranges::transform(input_places_, inputs.begin(),
                         [&](std::size_t place) { return context.GetInput(place); });
  std::vector<OrtValue*> results(output_names_.size());
  Ort::ThrowOnError(Ort::GetApi().Run(*fallback_, nullptr, c_strings(input_names_).data(),
                                      inputs.data(), inputs.size(), c_strings(output_names_).data(),
                                      results.size(), results.data()));
  const std::vector<Ort::Value> owned(results.begin(), results.end());
  for (std::size_t place = 0; place < owned.size(); ++place)
    write_output(context, place, borrow_tensor(owned[place].GetConst()));
}

}  // namespace rondel::provider
