// All that the back end asks of a device. A GPU and the simulator implement it, with CUDA's
// semantics. Every failure is an Error with CUDA's name for it.
#pragma once

#include <memory>
#include <span>

#include "base/function_ref.h"
#include "cuda/launch.h"

namespace rondel::cuda {

// c = a · b or aᵀ · b for each of `batches`, in BLAS's column-major terms: c is m by n.
struct Gemm {
  template <class T>
  struct Matrices {
    T* data = nullptr;
    int leading = 0;
    Index batch_stride = 0;
  };

  bool transpose_a = false;
  int m = 0;
  int n = 0;
  int k = 0;
  Matrices<const float> a{};
  Matrices<const float> b{};
  Matrices<float> c{};
  int batches = 1;
  bool tf32 = false;
};

class Event {
 public:
  virtual ~Event() = default;
};

// Captured work, with its pointers and sizes fixed.
class Recording {
 public:
  virtual ~Recording() = default;
};

// A queue of work, ordered against others only by events. For one thread at a time. Destroying it
// waits for its work.
class Stream {
 public:
  virtual ~Stream() = default;

  // Between device memory and pinned memory, in either direction.
  virtual void copy(std::byte* to, const std::byte* from, Index bytes) = 0;
  virtual void launch(const Launch& launch) = 0;
  // A stream's first sets cuBLAS up, and so cannot be captured.
  virtual void gemm(const Gemm& gemm) = 0;

  virtual void record(Event& event) = 0;
  // For the event's latest record at the time of this call, if it has one.
  virtual void wait(const Event& event) = 0;

  // Keeps what `enqueue` puts on this stream, without running it: copies, launches and products.
  // Returns null, with nothing enqueued, if the rest of the program does not allow a capture.
  [[nodiscard]] virtual std::unique_ptr<Recording> capture(FunctionRef<void()> enqueue) = 0;
  virtual void replay(const Recording& recording) = 0;

  // Waits for this stream alone, and throws if any work has failed.
  virtual void synchronise() = 0;
};

// Where one way of running an op gives way to another. Work is as Instruction::work() counts it.
struct Thresholds {
  // Up to here an op runs in one thread block, which can go on to the next op or step after a
  // barrier instead of a launch. It is what one multiprocessor reads from L2 in a launch's time.
  Index one_block_work = 1 << 16;
  // A product of more rows goes to cuBLAS if it is hoisted, or has more than that work.
  Index library_rows = 8;
  Index library_work = 1 << 23;
};

// Freeing it waits for the whole device.
using Memory = std::shared_ptr<std::byte>;

// Safe to call from many threads. It must outlive what it makes.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual Thresholds thresholds() const noexcept = 0;

  [[nodiscard]] virtual Memory allocate(Index bytes) = 0;
  [[nodiscard]] virtual Memory allocate_pinned(Index bytes) = 0;
  // A read-only copy, which any stream may use as soon as this returns.
  [[nodiscard]] virtual Memory upload(std::span<const std::byte> bytes) = 0;

  [[nodiscard]] virtual std::unique_ptr<Stream> make_stream() = 0;
  [[nodiscard]] virtual std::unique_ptr<Event> make_event() = 0;
};

// Throws Error, saying what is missing, if there is no such GPU or no way to use it.
[[nodiscard]] std::shared_ptr<Device> open_gpu(int ordinal, const Thresholds& thresholds = {});

}  // namespace rondel::cuda
