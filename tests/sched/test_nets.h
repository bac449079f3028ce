#pragma once

#include <functional>
#include <string_view>

#include "sched/op_task.h"
#include "sched/schedule.h"

namespace rondel::sched {

// A net from text such as "x h- > h; h > y": operators, each with its reads and then its writes.
// A name in capitals is shared by all steps. Each '-' after a name reaches one step further back.
[[nodiscard]] NetSpec parse_net(std::string_view text);

// A chain for each operator, and `window` steps in flight.
[[nodiscard]] Schedule finest_schedule(std::string_view text, int window);

class CallbackRunner final : public OperatorRunner {
 public:
  explicit CallbackRunner(std::function<void(const OpTask&)> callback)
      : callback_(std::move(callback)) {}
  void run(const OpTask& task) const override { callback_(task); }

 private:
  std::function<void(const OpTask&)> callback_;
};

// Waits until the condition holds. False if it has not in a minute, so that a test fails, not
// hangs.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

}  // namespace rondel::sched
