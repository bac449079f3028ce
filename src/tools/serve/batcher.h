#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <vector>

#include "tools/serve/ledger.h"
#include "tools/serve/round.h"

namespace rondel::serve {

// Runs one model's sequences on a thread of its own. A round takes the next chunk of each sequence
// that has one waiting, so nothing waits for a batch to fill, and batches grow with the load.
class Batcher {
 public:
  // `fresh` is what every sequence starts as.
  Batcher(Stream fresh, Ledger& ledger, const Options& options);
  // The ledger must be closed.
  ~Batcher();

  // From any thread, for a job that the ledger has admitted. One without an id is a whole sequence.
  void submit(JobPtr job);

 private:
  // A sequence and its waiting chunks. It is in exactly one of the lists below.
  struct Lane {
    std::string id;
    std::list<JobPtr> waiting{};
    std::optional<Sequence> sequence{};
    Clock::time_point expiry{};
    bool is_open = false;
  };
  using Lanes = std::list<Lane>;

  void work();
  [[nodiscard]] bool take_arrivals();
  void enqueue(std::list<JobPtr>& arrivals);
  void expire();
  void run();
  [[nodiscard]] std::vector<Turn> begin_turns(Lanes& running);
  void refuse_waiting(const Refusal& refusal);
  void shelve(Lanes& from);
  void erase_first(Lanes& lanes);

  const Stream fresh_;
  Ledger& ledger_;
  const Options& options_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::list<JobPtr> arrivals_;
  bool is_stopping_ = false;

  // The rest is the thread's alone.
  std::optional<StateStore> store_;
  Lanes ready_;  // With chunks waiting.
  Lanes idle_;   // Open, by expiry.
  Lanes ended_;  // Kept so that the last chunk can be repeated, by expiry.
  std::unordered_map<std::string_view, Lanes::iterator> by_id_;
  std::int64_t open_ = 0;
  std::thread thread_;
};

}  // namespace rondel::serve
