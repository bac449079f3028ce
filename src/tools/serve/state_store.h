#pragma once

#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "tools/serve/batch.h"
#include "tools/serve/redis.h"
#include "tools/serve/stored_record.h"
#include "tools/serve/version_set.h"

namespace rondel::serve {

// One model's sequences in Redis, under the keys of docs/serving.md. It is for one thread at a
// time. An item that it refuses with 503 may safely be sent again.
class StateStore {
 public:
  StateStore(const Options& options, std::string_view model, VersionSet& versions);

  // These two come before and after a batch runs, and skip the items of WebSockets. They refuse
  // each item that they fail for, and return the cause if the store as a whole is unavailable.
  // Sets each item's known sequence, which lasts until end_batch().
  [[nodiscard]] std::optional<Refusal> load(Batch& batch);
  // Writes the next sequence of each of those items, if its record is still the one that was read.
  // Where that is not done, it clears the next sequence.
  [[nodiscard]] std::optional<Refusal> save();
  // True if the latest batch had an item refused because of the store's own condition.
  [[nodiscard]] bool has_failed() const noexcept { return has_failed_; }

  // Lets go of the batch's records, and of the versions that they hold.
  void end_batch() noexcept { entries_.clear(); }

  // A sequence is doubtful if a chunk without a number may or may not have been written. Its client
  // has been told that it has ended, and its record is deleted as soon as the store answers.
  [[nodiscard]] bool has_doubtful_sequences() const noexcept { return !deletions_.empty(); }
  void end_doubtful_sequences();

  // True if any replica may have an open sequence on this version.
  [[nodiscard]] bool has_open_sequences(const ModelVersion& version);

 private:
  // What the store has for one item.
  struct Entry {
    BatchItem* item;
    StoredRecord record{};
    std::optional<Sequence> sequence{};
    std::string revision{};  // That of this batch's write.
  };

  [[nodiscard]] std::string record_key(std::string_view version, std::string_view id) const;
  [[nodiscard]] std::string version_key(std::string_view id) const;
  [[nodiscard]] std::string open_set_key(const ModelVersion& version) const;
  [[nodiscard]] Redis::Command read_command(std::string_view version, std::string_view id) const;
  [[nodiscard]] Redis::Command write_command(Entry& entry);

  void read_records();
  void open_record(Entry& entry);
  void refuse_for(BatchItem& item, const Redis::Reply& reply);
  [[nodiscard]] bool settle(Entry& entry, const Redis::Reply& reply, bool is_retry);
  void give_up(Entry& entry, const Refusal& cause);

  const Options& options_;
  VersionSet& versions_;
  Redis redis_;
  std::string key_prefix_;
  std::mt19937_64 random_;
  std::vector<Entry> entries_;
  std::vector<Redis::Command> deletions_;
  bool has_failed_ = false;
};

}  // namespace rondel::serve
