// Checks and times the resident kernel. It exits 0 if all is well, 1 if not, and 2 for bad usage.
#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "resident_stack.h"
#include "timing.h"

namespace rondel::gpu_bench {
namespace {

constexpr const char* kResidentUsage = R"(usage: resident_bench gpu|sim JOB
  check   holds the kernel to a reference, in shapes that take each of its paths
  time    checks and times the shapes on standard input, as `rondel_gpu_check shapes` lists them
)";

struct CheckedShape {
  StackShape shape;
  // Small blocks and grids give the CPU's threads the same paths at a small cost.
  int cpu_block_threads = kWarpThreads;
  int cpu_blocks = 8;
};

// The numbers are layers, hidden, steps, batch, features and directions.
std::vector<CheckedShape> checked_shapes(bool on_gpu) {
  std::vector<CheckedShape> shapes{
      {{"one block for each stage", "lstm", 3, 5, 6, 1, 3}},
      {{"a recurrence across blocks", "lstm", 1, 37, 5, 1, 70}},
      {{"a full batch", "gru", 2, 33, 3, 8, 1}, 64},
      {{"both directions", "gru", 2, 18, 4, 2, 4, 2}},
      {{"more tasks than blocks", "lstm", 2, 40, 4, 2, 9, 2}, kWarpThreads, 5},
      {{"whole blocks and the widest input", "lstm", 1, 3, 3, 1, 1024}, kMaxBlockThreads}};
  if (!on_gpu) return shapes;
  shapes.push_back({{"a wide recurrence", "lstm", 2, 300, 9, 8, 513}});
  shapes.push_back({{"the widest recurrence", "gru", 2, 1024, 5, 2, 1000}});
  shapes.push_back({{"a long sequence in both directions", "lstm", 3, 70, 2000, 1, 7, 2}});
  return shapes;
}

// The last of the three runs is in two pieces, if the stack can be streamed.
void check_stack(const Stack& stack, ResidentStack& resident) {
  int run = 0;
  stack.check([&](std::span<const float> input, std::span<float> output) {
    const bool is_cut = ++run == 3 && stack.shape.directions == 1 && stack.shape.steps > 1;
    const std::size_t first = input.size() / (is_cut ? stack.shape.steps : 1);
    resident.reset();
    const auto rest = std::ranges::copy(resident.push(input.first(first)), output.begin()).out;
    if (is_cut) std::ranges::copy(resident.push(input.subspan(first)), rest);
  });
}

// It launches a single block, which then waits for words that no block writes.
class StarvedMachine final : public Machine {
 public:
  explicit StarvedMachine(Machine& real) : real_(real) {}

  int block_threads() const override { return real_.block_threads(); }
  int max_blocks() const override { return real_.max_blocks(); }
  DeviceMemory upload(std::span<const std::byte> bytes) override { return real_.upload(bytes); }
  void run(const Call& call, int /*blocks*/, const Transfers& transfers) override {
    Call impatient = call;
    impatient.max_polls = 3;
    real_.run(impatient, 1, transfers);
  }

 private:
  Machine& real_;
};

void check_that_waits_end(Machine& machine) {
  const Stack stack({"", "lstm", 1, machine.block_threads() / 2 + 17, 3});
  StarvedMachine starved(machine);
  try {
    (void)ResidentStack(stack, starved).push(stack.sample_input());
  } catch (const std::runtime_error& error) {
    if (std::string_view(error.what()).starts_with("a block gave up")) return;
    throw;
  }
  throw std::runtime_error("the call did not fail");
}

int run_resident_job(bool on_gpu, std::string_view job) {
  const auto open = [&](const CheckedShape& checked = {}) {
    return on_gpu ? open_gpu_machine()
                  : make_cpu_machine(checked.cpu_block_threads, checked.cpu_blocks);
  };
  if (job == "time") {
    return for_each_listed_shape([&](const StackShape& shape) {
      const std::unique_ptr<Machine> machine = open();
      const Stack stack(shape);
      ResidentStack resident(stack, *machine);
      check_stack(stack, resident);
      print_median_time(shape.name, "resident", kTimingPeriod * (on_gpu ? 1 : 0), [&] {
        resident.reset();
        (void)resident.push(stack.sample_input());
      });
      if (on_gpu) check_stack(stack, resident);
    });
  }
  int passed = 0;
  bool is_well = attempt("a wait without an end", [&] { check_that_waits_end(*open()); });
  for (const CheckedShape& checked : checked_shapes(on_gpu)) {
    is_well &= attempt(checked.shape.name, [&] {
      const std::unique_ptr<Machine> machine = open(checked);
      const Stack stack(checked.shape);
      ResidentStack resident(stack, *machine);
      check_stack(stack, resident);
      ++passed;
    });
  }
  fmt::print("{} of {} shapes match the reference\n", passed, checked_shapes(on_gpu).size());
  return is_well ? 0 : 1;
}

}  // namespace
}  // namespace rondel::gpu_bench

int main(int argc, char** argv) {
  const std::string_view device = argc == 3 ? argv[1] : "";
  const std::string_view job = argc == 3 ? argv[2] : "";
  if ((device != "gpu" && device != "sim") || (job != "check" && job != "time")) {
    (void)std::fputs(rondel::gpu_bench::kResidentUsage, stderr);
    return 2;
  }
  try {
    return rondel::gpu_bench::run_resident_job(device == "gpu", job);
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "resident_bench: %s\n", error.what());
    return 1;
  }
}
