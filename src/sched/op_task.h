#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <type_traits>

#include "base/integers.h"

namespace rondel::sched {

enum class Direction : std::int8_t { kForward = 1, kBackward = -1 };

// Work on `count` consecutive timesteps, from `timestep` on in `direction`.
struct OpTask {
  Index timestep = 0;
  Index total_steps = 0;  // T.
  std::int32_t op = 0;    // The operator to run; in a queue, the chain.
  std::int16_t count = 0;
  std::int16_t lead = 0;    // How many steps of its block come before `timestep`.
  std::int16_t slot = 0;    // The block's place in the ring.
  std::int16_t stream = 0;  // The lane that runs it. On the CPU that is a seat; the caller has 0.
  Direction direction = Direction::kForward;

  // How many steps of the run come before `timestep`.
  [[nodiscard]] Index position() const noexcept {
    return direction == Direction::kForward ? timestep : total_steps - 1 - timestep;
  }
};
static_assert(std::is_trivially_copyable_v<OpTask>, "it passes through lock-free queues");

using Completion = std::function<void(std::exception_ptr)>;

// The operators behind a schedule. run() is called from many threads at once, for tasks that the
// schedule leaves unordered. Whatever it throws ends that run.
class OperatorRunner {
 public:
  virtual void run(const OpTask& task) const = 0;
  // In place of run(), for an asynchronous operator.
  virtual void start(const OpTask& task, const Completion& done) const {
    run(task);
    done(nullptr);
  }

 protected:
  ~OperatorRunner() = default;
};

}  // namespace rondel::sched
