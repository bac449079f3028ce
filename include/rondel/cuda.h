// Options and reports of the CUDA back end, which SessionOptions::device selects.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace rondel {

namespace cuda {
class Device;
}

// Which stream gets a task: one chain of a step net, over one block of timesteps.
enum class StreamAssignment : std::uint8_t {
  kByLayer,     // A chain keeps its stream. With too few streams, neighbours share one.
  kByTimestep,  // The blocks take the streams in rotation.
};

// From "layer" or "timestep". Throws Error for any other name.
[[nodiscard]] StreamAssignment stream_assignment_from_name(std::string_view name);

struct CudaOptions {
  int streams = 8;  // The most that one call uses: 1 to 32.
  StreamAssignment assignment = StreamAssignment::kByLayer;
  bool tf32 = false;    // Lets cuBLAS round the factors of a product to 10 bits of mantissa.
  int block_steps = 0;  // Timesteps in a task: 1 to 256, or 0 for the planner's choice.
  // Uses the simulator in place of the GPU, as the device "cuda:sim" does. It makes the same plans.
  bool simulate = false;
  // For rondel's own tests: it takes the place of the device that the session names.
  std::shared_ptr<cuda::Device> stand_in{};
};

// Before block b, a chain's stream waits for the event that `chain` recorded after block
// b - blocks_back.
struct StreamWaitReport {
  int chain = 0;
  int blocks_back = 0;
};

struct DeviceChainReport {
  std::vector<std::string> nodes;
  int stream = 0;    // Of its first block.
  int launches = 0;  // Kernels and library calls in a whole block.
  std::vector<StreamWaitReport> waits;
  // After block b it records event first_event + b mod events. There may be none.
  int first_event = 0;
  int events = 0;
};

struct DeviceNetReport {
  std::int64_t steps = 0;
  int block_steps = 0;
  int ring_slots = 0;
  int streams = 0;
  int events = 0;
  StreamAssignment assignment = StreamAssignment::kByLayer;
  std::vector<DeviceChainReport> chains;
  // Through event 0, these streams wait for stream 0 at the start, and it for these at the end.
  std::vector<int> forks;
  std::vector<int> joins;
};

// A piece of a plan that runs on the device, between one copy in and one copy out.
struct DevicePartReport {
  std::string name;  // Of the operator that stands for it in the plan.
  int launches = 0;  // Outside its step nets, on stream 0.
  std::int64_t input_bytes = 0;
  std::int64_t output_bytes = 0;
  std::int64_t arena_bytes = 0;  // Working memory on the device.
  std::vector<DeviceNetReport> nets;
};

}  // namespace rondel
