#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "tools/serve/admission_control.h"
#include "tools/serve/batch.h"
#include "tools/serve/sequence_table.h"
#include "tools/serve/state_store.h"
#include "tools/serve/version_set.h"

namespace rondel::serve {

// Runs one model's sequences, of all its versions, on a thread of its own. A batch takes the next
// chunk of each sequence that has one waiting, so nothing waits for a batch to fill, and batches
// grow with the load.
class SequenceBatcher {
 public:
  SequenceBatcher(VersionSet& versions, AdmissionControl& admission, const Options& options);
  // No job may be left.
  ~SequenceBatcher();

  // Both are for any thread. The job must have been admitted.
  void submit(JobPtr job);
  // Drops the sequences that this server holds. Those in the store stay there.
  void forget_sequences();

 private:
  void work();
  [[nodiscard]] bool take_arrivals();
  void expire();
  [[nodiscard]] Batch take_batch();
  void find_sequence(BatchItem& item, std::int64_t& open);
  void keep_sequence(BatchItem& item);
  void run(Batch batch);
  void refuse_waiting(const Refusal& refusal);

  AdmissionControl& admission_;
  const Options& options_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::list<JobPtr> arrivals_;
  bool must_forget_ = false;
  bool is_stopping_ = false;

  // The rest is the thread's alone.
  std::list<JobPtr> waiting_;  // In the order of their arrival.
  // With a store, the table holds no states, and only counts the sequences that have come here.
  SequenceTable table_;
  std::optional<StateStore> store_;
  std::thread thread_;
};

}  // namespace rondel::serve
