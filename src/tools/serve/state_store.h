#pragma once

#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "tools/serve/redis.h"
#include "tools/serve/sequence.h"

namespace rondel::serve {

// One model's sequences in Redis, in the format of docs/serving.md. For one thread at a time. A
// call is one round trip, and throws Refusal if the store is unavailable.
class StateStore {
 public:
  // As it was read.
  struct Record {
    // Empty if there is no such sequence. Throws if it is damaged, or of another model or format.
    [[nodiscard]] std::optional<Sequence> open(const Stream& fresh) const;
    // Which open() leaves out, since only a repeat needs it.
    [[nodiscard]] NamedTensors answer() const;

    Redis::Reply fields;
  };

  struct Update {
    std::string_view id;
    const Record* read;
    const Sequence* next;
  };

  StateStore(const Options& options, std::string_view model, std::string_view version);

  [[nodiscard]] std::vector<Record> load(const std::vector<std::string_view>& ids);
  // Each is made whole or not at all: false where the record is no longer the one that was read.
  [[nodiscard]] std::vector<bool> save(const std::vector<Update>& updates);

 private:
  Redis redis_;
  std::string key_prefix_;
  std::string lifetime_ms_;
  std::mt19937_64 revisions_;
};

}  // namespace rondel::serve
