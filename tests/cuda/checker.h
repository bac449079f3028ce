// Holds a GPU, or the simulator, to the CPU's results.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "case.h"
#include "cuda/device.h"

namespace rondel::cuda {

inline constexpr double kTolerance = 1e-4;

// Two sets of inputs for a case, with the CPU's results for each.
struct Expectation {
  explicit Expectation(const Case& c);

  std::string name;
  NamedTensors feeds[2];
  std::vector<Tensor> outputs[2];
};

class PoisonedDevice;

// A session whose working memory starts as NaN, and can be made so again between runs.
struct CheckedSession {
  std::shared_ptr<PoisonedDevice> device;
  Session session;
  std::string setting;
};

// It prints each failure as it comes. Any number of threads may compare at once.
class Checker {
 public:
  using OpenDevice = std::function<std::shared_ptr<Device>(const Thresholds&)>;

  explicit Checker(OpenDevice open_device) : open_device_(std::move(open_device)) {}

  [[nodiscard]] CheckedSession open(const Model& model, CudaOptions options = {},
                                    const Thresholds& thresholds = {}) const;

  // A second run captures the graphs that the first has not, and a third only replays. The inputs
  // take turns and memory is poisoned between runs, so nothing that is left over can pass.
  // Returns whether all passed.
  bool compare(const Expectation& expected, const CheckedSession& on, int runs,
               double tolerance = kTolerance);

  // Counts one run, which fails if `run` throws Error or returns more than the tolerance.
  bool expect_close(std::string_view what, FunctionRef<double()> run,
                    double tolerance = kTolerance);
  void complain(std::string_view what, std::string_view fault);

  // Prints the totals, and returns the program's exit status.
  [[nodiscard]] int finish() const;

 private:
  OpenDevice open_device_;
  std::mutex mutex_;
  int runs_ = 0;
  int failures_ = 0;
  double largest_ = 0;
};

}  // namespace rondel::cuda
