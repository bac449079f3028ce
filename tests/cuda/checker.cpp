#include "checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace rondel::cuda {

class PoisonedDevice final : public Device {
 public:
  explicit PoisonedDevice(std::shared_ptr<Device> real) : real_(std::move(real)) {}

  [[nodiscard]] Thresholds thresholds() const noexcept override { return real_->thresholds(); }
  Memory allocate(Index bytes) override { return track(real_->allocate(bytes), bytes); }
  Memory allocate_pinned(Index bytes) override {
    return track(real_->allocate_pinned(bytes), bytes);
  }
  Memory upload(std::span<const std::byte> bytes) override { return real_->upload(bytes); }
  std::unique_ptr<Stream> make_stream() override { return real_->make_stream(); }
  std::unique_ptr<Event> make_event() override { return real_->make_event(); }

  // No run may be in progress.
  void poison_all() {
    const std::lock_guard lock(mutex_);
    for (const auto& [weak, bytes] : allocations_) {
      if (const Memory memory = weak.lock()) poison(memory.get(), bytes);
    }
  }

 private:
  Memory track(Memory memory, Index bytes) {
    const std::lock_guard lock(mutex_);
    allocations_.emplace_back(memory, bytes);
    poison(memory.get(), bytes);
    return memory;
  }

  void poison(std::byte* data, Index bytes) {
    if (bytes > poison_bytes_) {
      poison_ = real_->allocate_pinned(bytes);
      poison_bytes_ = bytes;
      std::fill_n(poison_.get(), bytes, std::byte{0xff});
    }
    if (!stream_) stream_ = real_->make_stream();
    stream_->copy(data, poison_.get(), bytes);
    stream_->synchronise();
  }

  std::shared_ptr<Device> real_;
  std::mutex mutex_;
  std::vector<std::pair<std::weak_ptr<std::byte>, Index>> allocations_;
  Memory poison_;
  Index poison_bytes_ = 0;
  std::unique_ptr<Stream> stream_;
};

Expectation::Expectation(const Case& c)
    : name(c.name), feeds{c.feeds, stress::other_feeds(c.feeds)} {
  const Session cpu(c.model, {.threads = 1});
  for (int i = 0; i < 2; ++i) outputs[i] = cpu.run(feeds[i]);
}

CheckedSession Checker::open(const Model& model, CudaOptions options,
                             const Thresholds& thresholds) const {
  const auto device = std::make_shared<PoisonedDevice>(open_device_(thresholds));
  options.stand_in = device;
  return {device, Session(model, {.threads = 1, .device = "cuda", .cuda = options}),
          fmt::format("{} streams by {}, blocks of {}, thresholds {} and {}", options.streams,
                      options.assignment == StreamAssignment::kByLayer ? "layer" : "timestep",
                      options.block_steps, thresholds.one_block_work, thresholds.library_rows)};
}

bool Checker::compare(const Expectation& expected, const CheckedSession& on, int runs,
                      double tolerance) {
  for (int run = 0; run < runs; ++run) {
    const auto error = [&] {
      on.device->poison_all();
      return stress::largest_error(on.session.run(expected.feeds[run % 2]),
                                   expected.outputs[run % 2]);
    };
    const std::string what = fmt::format("{} ({}), run {}", expected.name, on.setting, run);
    if (!expect_close(what, error, tolerance)) return false;
  }
  return true;
}

bool Checker::expect_close(std::string_view what, FunctionRef<double()> run, double tolerance) {
  double error = 0;
  try {
    error = run();
  } catch (const Error& failure) {
    complain(what, failure.what());
    return false;
  }
  if (error > tolerance) complain(what, fmt::format("it is off by {:.1e}", error));
  const std::lock_guard lock(mutex_);
  ++runs_;
  if (tolerance == kTolerance) largest_ = std::max(largest_, error);
  return error <= tolerance;
}

void Checker::complain(std::string_view what, std::string_view fault) {
  const std::lock_guard lock(mutex_);
  fmt::print(stderr, "FAILED: {}: {}\n", what, fault);
  ++failures_;
}

int Checker::finish() const {
  fmt::print(stderr, "{} runs, {} failures; the largest error in float32 was {:.1e}\n", runs_,
             failures_, largest_);
  return failures_ == 0 ? 0 : 1;
}

}  // namespace rondel::cuda
