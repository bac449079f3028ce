// Lets a timeout or a cancellation end planning, which has no call of its own to carry them.
#pragma once

#include <exception>

#include "base/function_ref.h"

namespace rondel {

// While it lives, check_interruption() on this thread calls `check`, which throws to end the work.
class InterruptionScope {
 public:
  explicit InterruptionScope(FunctionRef<void()> check) noexcept;
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  ~InterruptionScope();

 private:
  friend void check_interruption();

  FunctionRef<void()> check_;
  const InterruptionScope* outer_;
};

// It is no std::exception, so that code which falls back on another way after an Error lets it
// pass.
struct Interrupted {
  std::exception_ptr cause;
};

// Throws Interrupted if the innermost scope's check throws.
void check_interruption();

}  // namespace rondel
