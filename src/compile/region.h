#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/integers.h"

namespace rondel::runtime {

// Memory that buffers share by lifetime, for work that runs in one order, on the CPU or a device.
// It grows as needed. Low addresses are reused soonest, and so stay hot.
class Region {
 public:
  // Returns the offset of bytes that stay taken until finish(last_user).
  Index take(Index bytes, const void* last_user) {
    const Index offset = first_fit(bytes);
    expiring_[last_user].push_back({offset, offset + bytes});
    return offset;
  }

  void finish(const void* user) {
    for (const Range& range : std::exchange(expiring_[user], {}))
      release(range.begin, range.size());
  }

  [[nodiscard]] Index size() const noexcept { return size_; }

 private:
  Index first_fit(Index bytes) {
    const auto gap = std::ranges::find_if(gaps_, [&](const auto& entry) {
      return entry.second >= bytes || entry.first + entry.second == size_;
    });
    if (gap == gaps_.end()) return std::exchange(size_, size_ + bytes);
    const auto [offset, length] = *gap;
    gaps_.erase(gap);
    if (length > bytes) gaps_[offset + bytes] = length - bytes;
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void release(Index offset, Index bytes) {
    if (bytes == 0) return;
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
      bytes += next->second;
      gaps_.erase(next);
    }
    const auto above = gaps_.lower_bound(offset);
    const auto below = above == gaps_.begin() ? gaps_.end() : std::prev(above);
    if (below != gaps_.end() && below->first + below->second == offset) {
      below->second += bytes;
    } else {
      gaps_[offset] = bytes;
    }
  }

  std::map<Index, Index> gaps_;  // Offset to length.
  std::map<const void*, std::vector<Range>> expiring_;
  Index size_ = 0;
};

}  // namespace rondel::runtime
