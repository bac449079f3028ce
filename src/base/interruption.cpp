#include "base/interruption.h"

#include <utility>

namespace rondel {
namespace {

thread_local constinit const InterruptionScope* innermost_scope = nullptr;

}  // namespace

InterruptionScope::InterruptionScope(FunctionRef<void()> check) noexcept
    : check_(check), outer_(std::exchange(innermost_scope, this)) {}

InterruptionScope::~InterruptionScope() { innermost_scope = outer_; }

void check_interruption() {
  if (innermost_scope == nullptr) return;
  try {
    innermost_scope->check_();
  } catch (const std::exception&) {
    throw Interrupted{std::current_exception()};
  }
}

}  // namespace rondel
