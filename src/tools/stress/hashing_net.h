// Random step nets whose operators hash all that they read, so that any two taken out of order
// change the result. Rows are plain memory, so under ThreadSanitizer they are also a reported race.
#pragma once

#include <atomic>
#include <chrono>
#include <vector>

#include "sched/net_spec.h"
#include "sched/op_task.h"
#include "tools/stress/rng.h"

namespace rondel::stress {

struct HashingNet {
  // Accesses reach from kBack steps back to one ahead.
  static constexpr int kBack = 3;
  static constexpr int kSpan = kBack + 2;

  struct Size {
    int buffers = 1;
    int operators = 0;
    bool only_rings = false;  // Then its memory does not grow with the steps.
  };
  HashingNet(Rng& rng, const Size& size);

  sched::NetSpec spec;
  std::vector<bool> is_ring;
  std::vector<int> link_used;  // For each operator, the link through whose view it reads, or -1.

 private:
  int add_buffer(sched::Storage storage, bool ring);
  void add(const sched::OperatorSpec& op, int link = -1);
};

class HashingRunner final : public sched::OperatorRunner {
 public:
  // One step in `slow_one_in` takes up to `slowest`, and so does any that is asynchronous.
  struct Pace {
    int slow_one_in = 0;
    std::chrono::microseconds slowest{0};
  };
  HashingRunner(const HashingNet& net, Index steps, Index ring_rows, Pace pace);

  void run(const sched::OpTask& task) const override;
  void start(const sched::OpTask& task, const sched::Completion& done) const override;

  // What each operator saw, at all its steps, and every buffer that is not a ring.
  [[nodiscard]] std::vector<std::vector<std::uint64_t>> results() const;

 private:
  [[nodiscard]] std::uint64_t& row(int buffer, Index index) const;
  [[nodiscard]] std::uint64_t run_step(int index, Index position, Index timestep) const;

  const HashingNet& net_;
  Pace pace_;
  mutable std::vector<std::vector<std::uint64_t>> rows_;
  mutable std::vector<std::atomic<std::uint64_t>> seen_;
};

}  // namespace rondel::stress
