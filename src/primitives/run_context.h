// What one run brings beside its operands. It reaches every kernel, at any depth of nesting.
#pragma once

namespace rondel::ops {

// Asked before each kernel call, from any of the run's threads.
class Interrupter {
 public:
  // Throws Error to end the run.
  virtual void check() const = 0;

 protected:
  ~Interrupter() = default;
};

// Collects the times of a run that is being profiled. It is the runtime's, and opaque to kernels.
class Recorder;

struct RunContext {
  const Interrupter* interrupter = nullptr;
  Recorder* recorder = nullptr;
};

}  // namespace rondel::ops
