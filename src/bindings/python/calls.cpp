#include "calls.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace rondel::python {

Interruptions::Interruptions(std::optional<double> timeout, nanobind::handle cancel)
    : cancel_(cancel), options_{.is_interrupted = [this] { return poll(); }} {
  if (timeout) options_.deadline = deadline_in(*timeout);
  if (!cancel.is_none() && !nanobind::hasattr(cancel, "is_set")) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("cancel: expected a threading.Event, got {}",
                            nanobind::inst_name(cancel).c_str()));
  }
  if (is_cancelled()) throw Error(ErrorCode::kCancelled, "the run was cancelled");
}

bool Interruptions::is_cancelled() const {
  return !cancel_.is_none() && static_cast<bool>(nanobind::bool_(cancel_.attr("is_set")()));
}

bool Interruptions::poll() {
  // Signals reach only the main thread, so another need not wait for the GIL. The function
  // gettid() is newer than the oldest C library that the wheel runs on.
  if (cancel_.is_none() && syscall(SYS_gettid) != getpid()) return false;
  const nanobind::gil_scoped_acquire held;
  try {
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    return is_cancelled();
  } catch (const nanobind::python_error&) {
    raised_ = std::current_exception();
    return true;
  }
}

}  // namespace rondel::python
