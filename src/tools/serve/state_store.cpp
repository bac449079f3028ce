#include "tools/serve/state_store.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <thread>
#include <utility>

namespace rondel::serve {
namespace {

// A write whose reply has not come is sent again for this many times --store-timeout.
constexpr int kWritePatience = 10;
constexpr std::chrono::milliseconds kRewritePause{50};
constexpr std::size_t kServerIdDigits = 16;

// Writes a record if the one that was read is unchanged. The two differ if a start moves the id to
// a new version. It returns 1 if this write is there, now or from an earlier sending, 2 if the
// record that was read has gone, and otherwise 0. Without fields it deletes the record. Redis
// refuses a script for lack of memory only at its first write, and the calls after that one cannot
// fail it.
constexpr const char* kSaveScript = R"(
local record, read_record, version_key, open_set = unpack(KEYS)
local read, written, lifetime, version, id, is_open = unpack(ARGV, 1, 6)
local found = redis.call('HGET', record, 'revision') or ''
if found == written then return 1 end
if record ~= read_record then
  if redis.call('HSTRLEN', record, 'state') > 0 then return 0 end
  found = redis.call('HGET', read_record, 'revision') or ''
end
if found ~= read then return found == '' and 2 or 0 end
if #ARGV > 6 then
  redis.call('HSET', record, unpack(ARGV, 7))
  redis.pcall('PEXPIRE', record, lifetime)
  if version ~= '' then redis.pcall('SET', version_key, version, 'PX', lifetime) end
else
  redis.call('DEL', record)
  if version ~= '' then redis.pcall('DEL', version_key) end
end
if record ~= read_record then redis.pcall('DEL', read_record) end
for i = 5, #KEYS do redis.pcall('ZREM', KEYS[i], id) end
if is_open == '' then redis.pcall('ZREM', open_set, id) return 1 end
local now = redis.pcall('TIME')[1] or 0
if read == '' then redis.pcall('ZREMRANGEBYSCORE', open_set, 0, now) end
redis.pcall('ZADD', open_set, now + 2 + lifetime / 1000, id)
redis.pcall('PEXPIRE', open_set, lifetime)
return 1)";

// Deletes each record whose revision is one of the two that are given.
constexpr const char* kDeleteScript = R"(
for _, key in ipairs(KEYS) do
  local found = redis.call('HGET', key, 'revision')
  if found == ARGV[1] or found == ARGV[2] then redis.call('DEL', key) end
end)";

constexpr const char* kCountOpenScript = R"(
return redis.call('ZCOUNT', KEYS[1], redis.call('TIME')[1], '+inf'))";

}  // namespace

StateStore::StateStore(const Options& options, std::string_view model, VersionSet& versions)
    : options_(options),
      versions_(versions),
      redis_(options),
      key_prefix_(fmt::format("rondel/{}", model)),
      random_([] {
        std::random_device device;
        return std::uint64_t{device()} << 32 | device();
      }()) {}

std::string StateStore::record_key(std::string_view version, std::string_view id) const {
  return fmt::format("{}/{}/{}", key_prefix_, version, id);
}

std::string StateStore::version_key(std::string_view id) const {
  return fmt::format("{}/version/{}", key_prefix_, id);
}

std::string StateStore::open_set_key(const ModelVersion& version) const {
  return fmt::format("{}/open/{}/{:016x}", key_prefix_, version.number(),
                     version.session().fingerprint());
}

Redis::Command StateStore::read_command(std::string_view version, std::string_view id) const {
  Redis::Command command{"HMGET", record_key(version, id)};
  command.insert(command.end(), StoredRecord::kFieldNames.begin(), StoredRecord::kFieldNames.end());
  return command;
}

void StateStore::refuse_for(BatchItem& item, const Redis::Reply& reply) {
  const bool is_damaged = reply.error.find("WRONGTYPE") != std::string::npos;
  has_failed_ |= !is_damaged;
  item.next.reset();
  item.refusal =
      is_damaged
          ? Refusal(Status::kConflict, "the stored sequence is damaged: {}", cite(reply.error))
          : Refusal(Status::kUnavailable, "the state store is unavailable: {}", cite(reply.error));
}

// Most sequences are on the version that a new one would get, and take one round trip. The rest
// take a second, which reads the version that the store names for the id, or else each that there
// is.
void StateStore::read_records() {
  std::vector<Redis::Command> commands = deletions_;
  for (Entry& entry : entries_) {
    const Job& job = *entry.item->job;
    entry.record.version_number =
        job.wanted_version.empty() ? job.version->number() : job.wanted_version;
    commands.push_back(read_command(entry.record.version_number, job.request.sequence));
    commands.push_back({"GET", version_key(job.request.sequence)});
  }
  std::vector<Redis::Reply> replies = redis_.run_repeatable(commands);
  auto reply = replies.begin() + std::ssize(deletions_);
  if (const auto failed = std::find_if(replies.begin(), reply,
                                       [](const Redis::Reply& own) { return !own.error.empty(); });
      failed != reply && failed->error.find("WRONGTYPE") == std::string::npos) {
    throw Refusal(Status::kUnavailable, "the state store is unavailable: {}", cite(failed->error));
  }
  deletions_.clear();

  std::vector<std::pair<Entry*, std::string>> probes;
  for (Entry& entry : entries_) {
    const Job& job = *entry.item->job;
    Redis::Reply& record = *reply++;
    const Redis::Reply& named = *reply++;
    if (!record.error.empty() || !named.error.empty()) {
      refuse_for(*entry.item, record.error.empty() ? named : record);
      continue;
    }
    entry.record.values = std::move(record.items);
    if (!job.wanted_version.empty()) continue;
    if (const std::optional<std::string>& version = named.items.at(0)) {
      if (*version != entry.record.version_number) probes.emplace_back(&entry, *version);
    } else if (!entry.record.exists() && !job.request.starts) {
      for (std::string& version_number : versions_.numbers_in_folder()) {
        if (version_number != entry.record.version_number)
          probes.emplace_back(&entry, std::move(version_number));
      }
    }
  }

  commands.clear();
  std::ranges::reverse(probes);  // The last that exists is taken, which must be the highest.
  for (const auto& [entry, version] : probes)
    commands.push_back(read_command(version, entry->item->job->request.sequence));
  for (std::size_t i = 0; Redis::Reply & fields : redis_.run(commands)) {
    const auto& [entry, version] = probes[i++];
    if (!fields.error.empty()) refuse_for(*entry->item, fields);
    if (StoredRecord record{version, std::move(fields.items)}; record.exists())
      entry->record = std::move(record);
  }
}

void StateStore::open_record(Entry& entry) {
  const StoredRecord& record = entry.record;
  const protocol::InferRequest& request = entry.item->job->request;
  if (!record.exists()) return;
  try {
    entry.sequence = record.outline();
  } catch (const Refusal&) {
    if (request.starts && !request.chunk) return;  // Such a start replaces a damaged record.
    throw;
  }
  Sequence& sequence = *entry.sequence;
  entry.item->known = &sequence;
  if (sequence.digest && request.chunk == sequence.chunk) {
    sequence.answer = record.answer();
  } else if (sequence.is_open && !request.starts) {
    // A revision begins with the id of the process that stored it. Another process has the record
    // from a file or from replication, which may both lack later writes, and only a number shows
    // it.
    const std::string revision = record.revision();
    if (const std::size_t colon = revision.find(':');
        !request.chunk && colon != std::string::npos &&
        !redis_.server_id().starts_with(revision.substr(0, colon))) {
      throw Refusal(Status::kConflict,
                    "sequence {} cannot go on: the state store has restarted or failed over, and "
                    "without a chunk_number nothing shows whether it lost a chunk",
                    cite(request.sequence));
    }
    record.restore(sequence, versions_.find_or_load(record.version_number));
  }
}

std::optional<Refusal> StateStore::load(Batch& batch) {
  has_failed_ = false;
  for (BatchItem& item : batch) {
    if (!item.refusal && !item.job->socket_sequence) entries_.push_back({&item});
  }
  if (entries_.empty()) return std::nullopt;
  try {
    read_records();
  } catch (const std::exception& error) {
    has_failed_ = true;
    const Refusal refusal = protocol::refusal_for(error);
    for (const Entry& entry : entries_) entry.item->refusal = refusal;
    return refusal;
  }
  for (Entry& entry : entries_) entry.item->attempt([&] { open_record(entry); });
  return std::nullopt;
}

Redis::Command StateStore::write_command(Entry& entry) {
  const Job& job = *entry.item->job;
  const Sequence& next = *entry.item->next;
  const std::string& id = job.request.sequence;
  entry.revision =
      fmt::format("{}:{:016x}", redis_.server_id().substr(0, kServerIdDigits), random_());
  const auto lifetime_ms = std::llround(std::ceil(job.version->sequence_timeout().count() * 1e3));
  std::vector<std::string> keys{record_key(next.version_number, id),
                                record_key(entry.record.version_number, id), version_key(id),
                                open_set_key(*job.version)};
  // A start may replace a sequence of another version, which must not keep that version loaded.
  if (job.request.starts && entry.sequence && entry.sequence->is_open) {
    for (const VersionPtr& version : versions_.loaded_with(entry.record.version_number))
      keys.push_back(open_set_key(*version));
  }
  Redis::Command command{"EVAL", kSaveScript, std::to_string(keys.size())};
  std::ranges::move(keys, std::back_inserter(command));
  command.insert(
      command.end(),
      {entry.record.revision(), entry.revision, std::to_string(lifetime_ms),
       job.wanted_version.empty() ? next.version_number : "", id, next.is_open ? "open" : ""});
  if (next.is_open || next.digest)
    std::ranges::move(StoredRecord::fields_of(next, entry.revision), std::back_inserter(command));
  return command;
}

// Returns false if the reply leaves it in doubt whether an earlier sending was written.
bool StateStore::settle(Entry& entry, const Redis::Reply& reply, bool is_retry) {
  BatchItem& item = *entry.item;
  if (!reply.error.empty()) {
    if (!is_retry) refuse_for(item, reply);
    return !is_retry;
  }
  const bool deletes = !item.next->is_open && !item.next->digest;
  const std::optional<std::string>& result = reply.items.at(0);
  if (result == "1" || (result == "2" && deletes && is_retry)) return true;
  item.next.reset();
  item.refusal =
      Refusal(Status::kConflict,
              "sequence {} was advanced by another replica, or expired, while this chunk "
              "ran",
              cite(item.job->request.sequence));
  return true;
}

void StateStore::give_up(Entry& entry, const Refusal& cause) {
  BatchItem& item = *entry.item;
  const protocol::InferRequest& request = item.job->request;
  if (request.chunk) {
    // Whether or not it was written, the chunk counts once when it comes again with its number.
    item.next.reset();
    item.refusal =
        Refusal(Status::kUnavailable, "{}; send chunk {} again", cause.what(), *request.chunk);
    return;
  }
  deletions_.push_back({"EVAL", kDeleteScript, "2",
                        record_key(item.next->version_number, request.sequence),
                        record_key(entry.record.version_number, request.sequence),
                        entry.record.revision(), entry.revision});
  item.next = Sequence{item.next->version_number};
  item.refusal = Refusal(Status::kConflict,
                         "sequence {} has ended, because it is not known whether this chunk was "
                         "stored: {}",
                         cite(request.sequence), cause.what());
}

std::optional<Refusal> StateStore::save() {
  std::vector<Entry*> unsettled;
  std::vector<Redis::Command> commands;
  for (Entry& entry : entries_) {
    if (!entry.item->next) continue;
    try {
      commands.push_back(write_command(entry));
      unsettled.push_back(&entry);
    } catch (const std::exception& error) {
      entry.item->next.reset();
      entry.item->refusal = protocol::refusal_for(error);
    }
  }
  // The script does the same however often it runs, so sending it again finds out what happened.
  const Clock::time_point deadline = Clock::now() + ticks(kWritePatience * options_.store_timeout);
  std::optional<Refusal> failure;
  for (bool is_retry = false; !unsettled.empty(); is_retry = true) {
    try {
      const std::vector<Redis::Reply> replies = redis_.run(commands);
      for (std::size_t i = replies.size(); i-- > 0;) {
        if (settle(*unsettled[i], replies[i], is_retry)) {
          unsettled.erase(unsettled.begin() + i);
          commands.erase(commands.begin() + i);
        } else {
          failure = Refusal(Status::kUnavailable, "the state store is unavailable: {}",
                            cite(replies[i].error));
        }
      }
    } catch (const std::exception& error) {
      failure = protocol::refusal_for(error);
    }
    if (unsettled.empty()) break;
    if (Clock::now() >= deadline) {
      has_failed_ = true;
      for (Entry* entry : unsettled) give_up(*entry, *failure);
      return failure;
    }
    std::this_thread::sleep_for(kRewritePause);
  }
  return std::nullopt;
}

void StateStore::end_doubtful_sequences() {
  try {
    read_records();
  } catch (const std::exception&) {
    return;  // The next call tries again.
  }
}

bool StateStore::has_open_sequences(const ModelVersion& version) {
  try {
    const Redis::Reply reply =
        redis_.run_repeatable({{"EVAL", kCountOpenScript, "1", open_set_key(version)}}).at(0);
    return !reply.error.empty() || reply.items.at(0) != "0";
  } catch (const Refusal&) {
    return true;
  }
}

}  // namespace rondel::serve
