#pragma once

#include <chrono>
#include <thread>

#include "primitives/run_context.h"
#include "rondel/run_options.h"

namespace rondel::runtime {

// Ends one call when its options say so. Make it on the calling thread.
class Watch final : ops::Interrupter {
 public:
  // Throws Error if the call should not even start.
  explicit Watch(const RunOptions& options);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  // Null if the options ask for nothing, so that a plain run pays nothing.
  [[nodiscard]] const ops::RunContext* context() const noexcept {
    return context_.interrupter != nullptr ? &context_ : nullptr;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void check() const override;
  void look(Clock::time_point now) const;

  const RunOptions& options_;
  ops::RunContext context_;
  std::thread::id caller_;
  mutable Clock::time_point last_asked_;  // Only the caller touches it.
};

}  // namespace rondel::runtime
