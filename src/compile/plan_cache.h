#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/fork.h"
#include "compile/plan.h"

namespace rondel::runtime {

// The plans used most recently, each bound to its latest lengths. Safe to call from many threads.
class PlanCache {
 public:
  static constexpr std::size_t kCapacity = 256;

  // One whose guards the lengths pass, or null. It may be bound to other lengths.
  [[nodiscard]] std::shared_ptr<const Plan> find(const Shape& key, const Shape& lengths);
  // In place of any that has the same source.
  void keep(const Shape& key, std::shared_ptr<const Plan> plan);

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    std::uint64_t last_use = 0;
  };

  void drop_oldest();

  Mutex mutex_;
  std::map<Shape, std::vector<Entry>> entries_;
  std::size_t size_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace rondel::runtime
