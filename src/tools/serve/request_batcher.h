#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "tools/serve/admission_control.h"
#include "tools/serve/batch.h"

namespace rondel::serve {

// Runs one model's requests that belong to no sequence. Requests of the same shapes have one batch
// running at a time, and those that arrive meanwhile make up the next, so an idle server waits for
// nothing. Requests of other shapes could share no work with them, and run beside them.
class RequestBatcher {
 public:
  RequestBatcher(AdmissionControl& admission, const Options& options)
      : admission_(admission), options_(options) {}
  // No job may be left.
  ~RequestBatcher();

  // From any thread, for a job that has been admitted.
  void submit(JobPtr job);

 private:
  // By the version and the inputs' shapes. A queue exists while it has jobs or a running batch.
  using Queues = std::unordered_map<std::string, std::list<JobPtr>>;

  void work();
  [[nodiscard]] Batch take_batch(std::list<JobPtr>& queue) const;

  AdmissionControl& admission_;
  const Options& options_;
  std::mutex mutex_;
  std::condition_variable woken_;
  Queues queues_;
  std::list<Queues::value_type*> ready_;  // The queues that have jobs, and no running batch.
  std::vector<std::thread> threads_;      // They start as they are needed.
  bool is_stopping_ = false;
};

}  // namespace rondel::serve
