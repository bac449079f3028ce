#pragma once

#include <condition_variable>
#include <mutex>
#include <string>

#include "tools/serve/job.h"
#include "tools/serve/statistics.h"

namespace rondel::serve {

// Every job of a model comes in and goes out through this class, which keeps the limits on the
// model's queue, counts the jobs and logs the refusals. Any thread may call it.
class AdmissionControl {
 public:
  AdmissionControl(std::string own_model, const Options& options)
      : model(std::move(own_model)), options_(options) {}

  // Throws Refusal if there is no room. Otherwise answer() or refuse() must follow.
  void admit(Job& job);
  // Refuses a job that was not admitted.
  void turn_away(JobPtr job, const Refusal& refusal);
  // Sends those of the outputs that the request names.
  void answer(JobPtr job, const NamedTensors& outputs);
  void refuse(JobPtr job, const Refusal& refusal);
  // Waits for the last job to go out.
  void wait_until_empty();

  [[nodiscard]] ModelStatistics statistics() const {
    const std::lock_guard lock(mutex_);
    return statistics_;
  }
  template <class Change>
  void count(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(statistics_);
  }

  const std::string model;

 private:
  void send_refusal(Job& job, const Refusal& refusal);
  void free_room(const Job& job);
  void dismiss(JobPtr job);

  const Options& options_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  ModelStatistics statistics_;
  std::int64_t jobs_ = 0;  // Those queued, and those whose clients are being told.
};

}  // namespace rondel::serve
