#include "cuda/race_detector.h"

#include <algorithm>
#include <cstdint>

#include "base/fail.h"

namespace rondel::cuda {

void Clock::tick(int stream) {
  if (stream >= std::ssize(times_)) times_.resize(stream + 1);
  ++times_[stream];
}

void Clock::merge(const Clock& other) {
  if (other.times_.size() > times_.size()) times_.resize(other.times_.size());
  for (std::size_t i = 0; i < other.times_.size(); ++i)
    times_[i] = std::max(times_[i], other.times_[i]);
}

void RaceDetector::add(std::span<const std::byte> allocation, bool read_only) {
  allocations_[allocation.data()] = {std::ssize(allocation), read_only};
}

void RaceDetector::remove(const std::byte* allocation) { allocations_.erase(allocation); }

bool RaceDetector::is_allocated(const Touch& touch) const {
  const auto above = allocations_.upper_bound(touch.data);
  if (above == allocations_.begin()) return false;
  const auto& [base, allocation] = *std::prev(above);
  const auto address = [](const std::byte* p) { return reinterpret_cast<std::intptr_t>(p); };
  return address(touch.data) + touch.bytes <= address(base) + allocation.bytes &&
         !(touch.writes && allocation.read_only);
}

void RaceDetector::check(const Touch& touch, int stream, const Clock& clock) {
  if (!is_allocated(touch)) {
    fail(ErrorCode::kOperatorFailed,
         "cudaErrorIllegalAddress: stream {} {} {} bytes that it may not", stream,
         touch.writes ? "writes" : "reads", touch.bytes);
  }
  const auto found = std::prev(allocations_.upper_bound(touch.data));
  if (found->second.read_only || touch.bytes == 0) return;

  const Index begin = touch.data - found->first;
  std::map<Index, History>& runs = found->second.runs;
  const auto split = [&](Index at) {
    const auto next = runs.upper_bound(at);
    return runs.try_emplace(next, at, std::prev(next)->second);
  };
  const auto first = split(begin);
  const auto last = split(begin + touch.bytes);
  const Stamp now{stream, clock.at(stream)};
  for (auto run = first; run != last; ++run) {
    const auto expect_finished = [&](const Stamp& earlier, const char* access) {
      if (earlier.time <= clock.at(earlier.stream)) return;
      fail(ErrorCode::kOperatorFailed,
           "unordered access: stream {} {} byte {} of a buffer, and nothing orders that after the "
           "{} on stream {}",
           stream, touch.writes ? "writes" : "reads", run->first, access, earlier.stream);
    };
    std::vector<Stamp>& reads = run->second.reads;
    expect_finished(run->second.write, "write");
    if (touch.writes) {
      for (const Stamp& read : reads) expect_finished(read, "read");
    } else {
      std::erase_if(reads, [&](const Stamp& read) { return read.stream == stream; });
      reads.push_back(now);
    }
  }
  if (!touch.writes) return;
  runs.erase(std::next(first), last);
  first->second = {now};
}

}  // namespace rondel::cuda
