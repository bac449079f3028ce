// Calling into the library from Python: without the GIL, and so that Ctrl-C still works.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "rondel/error.h"
#include "rondel/run_options.h"

namespace rondel::python {

template <class Work>
auto without_gil(const Work& work) {
  const nanobind::gil_scoped_release released;
  return work();
}

// One call's `timeout` and `cancel` arguments, and Python's signals.
class Interruptions {
 public:
  Interruptions(std::optional<double> timeout, nanobind::handle cancel);
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;

  // Calls work(options) without the GIL. What a signal's handler raises comes out as it is.
  template <class Work>
  auto run(const Work& work) {
    try {
      return without_gil([&] { return work(options_); });
    } catch (const Error&) {
      if (raised_) std::rethrow_exception(raised_);
      throw;
    }
  }

 private:
  [[nodiscard]] bool is_cancelled() const;
  bool poll();

  nanobind::handle cancel_;
  RunOptions options_;
  std::exception_ptr raised_;
};

}  // namespace rondel::python
