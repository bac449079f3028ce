// From a session's options to its device.
#include "cuda/accelerator.h"

#include <charconv>

#include "base/fail.h"
#include "cuda/cut.h"
#include "cuda/simulator.h"

namespace rondel {
namespace cuda {
namespace {

constexpr int kMaxStreams = 32;

void check_options(const SessionOptions& options) {
  if (options.precision != "fp32") {
    fail(ErrorCode::kUnsupported, "expected precision 'fp32' on device {}, got {}",
         quote(options.device), quote(options.precision));
  }
  const CudaOptions& own = options.cuda;
  if (own.streams < 1 || own.streams > kMaxStreams) {
    fail(ErrorCode::kInvalidArgument, "expected 1 to {} CUDA streams, got {}", kMaxStreams,
         own.streams);
  }
  if (own.block_steps < 0 || own.block_steps > kMaxBlockSteps) {
    fail(ErrorCode::kInvalidArgument,
         "expected 1 to {} steps in a CUDA block, or 0 for the planner's choice, got {}",
         kMaxBlockSteps, own.block_steps);
  }
}

int ordinal_of(std::string_view device) {
  if (device == "cuda" || device == "cuda:sim") return 0;
  int ordinal = -1;
  const char* end = device.data() + device.size();
  if (std::from_chars(device.data() + device.find(':') + 1, end, ordinal).ptr != end ||
      ordinal < 0) {
    fail(ErrorCode::kInvalidArgument, "expected a device of 'cuda', 'cuda:N' or 'cuda:sim', got {}",
         quote(device));
  }
  return ordinal;
}

std::shared_ptr<Device> open_device(const SessionOptions& options) {
  const int ordinal = ordinal_of(options.device);
  if (options.cuda.stand_in) return options.cuda.stand_in;
  if (options.cuda.simulate || options.device == "cuda:sim") return make_simulator();
  return open_gpu(ordinal);
}

class CudaAccelerator final : public runtime::Accelerator {
 public:
  explicit CudaAccelerator(const SessionOptions& options)
      : name_(options.device),
        session_(std::make_shared<DeviceSession>(open_device(options), options.cuda)) {}

  void place(ir::Graph& optimised, const ops::Target& target) const override {
    cut_for_device(optimised, session_, name_, target.kernels.lanes);
  }

 private:
  std::string name_;
  std::shared_ptr<DeviceSession> session_;
};

}  // namespace
}  // namespace cuda

StreamAssignment stream_assignment_from_name(std::string_view name) {
  return static_cast<StreamAssignment>(
      position_of(name, {"layer", "timestep"}, "a stream assignment"));
}

std::shared_ptr<const runtime::Accelerator> cuda::open_accelerator(const SessionOptions& options) {
  if (Annotation{.device = options.device}.device_type() != DeviceType::kCuda) return nullptr;
  cuda::check_options(options);
  return std::make_shared<cuda::CudaAccelerator>(options);
}

}  // namespace rondel
