#pragma once

#include <condition_variable>
#include <mutex>
#include <string>

#include "tools/serve/job.h"
#include "tools/serve/statistics.h"

namespace rondel::serve {

// Every job of a model comes in and goes out through this, which keeps the limits on its queue and
// its statistics. Any thread may call it.
class Ledger {
 public:
  Ledger(std::string own_model, std::string own_version, const Options& options)
      : model(std::move(own_model)), version(std::move(own_version)), options_(options) {}

  // Throws Refusal if there is no room. Otherwise answer() or refuse() must follow.
  void admit(Job& job);
  // With those of the outputs that the request names.
  void answer(JobPtr job, const NamedTensors& outputs);
  void refuse(JobPtr job, const Refusal& refusal);
  // Admits no more, and waits for the last job to go out.
  void close();

  [[nodiscard]] Statistics statistics() const {
    const std::lock_guard lock(mutex_);
    return statistics_;
  }
  template <class Change>
  void count(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(statistics_);
  }

  const std::string model;
  const std::string version;

 private:
  void free_room(const Job& job);
  void dismiss(JobPtr job);

  const Options& options_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  Statistics statistics_;
  std::int64_t jobs_ = 0;  // Those queued, and those whose clients are being told.
  bool is_closed_ = false;
};

}  // namespace rondel::serve
