#include "tools/serve/state_store.h"

#include <array>
#include <cmath>

#include "protocol/http_body.h"
#include "tools/serve/job.h"

namespace rondel::serve {
namespace {

constexpr std::string_view kStoreFormat = "1";

enum Field { kFormat, kRevision, kChunk, kState, kDigest, kAnswer, kAnswerJson, kFieldCount };
constexpr std::array<const char*, kFieldCount> kFieldNames{
    "format", "revision", "chunk", "state", "digest", "answer", "answer_json"};

// Takes the revision that was read, the lifetime, and the fields with their values, or none to
// delete. Redis refuses a script for lack of memory only at its first write, so that is the one.
constexpr const char* kSaveScript = R"(
if (redis.call('HGET', KEYS[1], 'revision') or '') ~= ARGV[1] then return 0 end
if #ARGV == 2 then redis.call('DEL', KEYS[1]) return 1 end
redis.call('HSET', KEYS[1], unpack(ARGV, 3))
return redis.call('PEXPIRE', KEYS[1], ARGV[2]))";

template <class T>
T stored_number(const Redis::Reply& fields, Field field) {
  if (const auto number = net::whole_number<T>(fields.at(field).value_or(""))) return *number;
  throw Refusal(Status::kConflict, "the stored sequence is damaged: its '{}' is no number",
                kFieldNames[field]);
}

std::array<std::string, kFieldCount> fields_of(const Sequence& sequence, std::uint64_t revision) {
  std::array<std::string, kFieldCount> fields{
      std::string(kStoreFormat), fmt::format("{:016x}", revision), std::to_string(sequence.chunk)};
  if (sequence.stream) {
    const std::vector<std::byte> snapshot = sequence.stream->snapshot();
    fields[kState].assign(reinterpret_cast<const char*>(snapshot.data()), snapshot.size());
  }
  if (sequence.digest) {
    std::vector<protocol::Outgoing> outputs;
    for (const auto& [name, tensor] : sequence.answer) outputs.push_back({name, &tensor});
    protocol::Body body = protocol::write_response({"", "", "", outputs});
    fields[kDigest] = std::to_string(*sequence.digest);
    fields[kAnswer] = std::move(body.bytes);
    fields[kAnswerJson] = std::move(body.json_length);
  }
  return fields;
}

}  // namespace

std::optional<Sequence> StateStore::Record::open(const Stream& fresh) const {
  if (!fields.at(kFormat)) return std::nullopt;
  if (fields[kFormat] != kStoreFormat) {
    throw Refusal(Status::kConflict, "the stored sequence has format {}, and this release reads {}",
                  cite(*fields[kFormat]), kStoreFormat);
  }
  Sequence sequence;
  sequence.chunk = stored_number<std::uint64_t>(fields, kChunk);
  if (const auto& digest = fields.at(kDigest); digest && !digest->empty())
    sequence.digest = stored_number<std::uint32_t>(fields, kDigest);
  if (const auto& state = fields.at(kState); state && !state->empty())
    sequence.stream.emplace(fresh).restore(std::as_bytes(std::span(*state)));
  return sequence;
}

NamedTensors StateStore::Record::answer() const {
  return protocol::read_response(fields.at(kAnswer).value_or(""),
                                 fields.at(kAnswerJson).value_or(""));
}

StateStore::StateStore(const Options& options, std::string_view model, std::string_view version)
    : redis_(options.state_store, options.store_timeout),
      key_prefix_(fmt::format("rondel/{}/{}/", model, version)),
      lifetime_ms_(std::to_string(std::llround(std::ceil(options.sequence_timeout.count() * 1e3)))),
      revisions_([] {
        std::random_device device;
        return std::uint64_t{device()} << 32 | device();
      }()) {}

std::vector<StateStore::Record> StateStore::load(const std::vector<std::string_view>& ids) {
  std::vector<Redis::Command> commands;
  for (const std::string_view id : ids) {
    Redis::Command& command = commands.emplace_back(Redis::Command{"HMGET", key_prefix_});
    command.back() += id;
    command.insert(command.end(), kFieldNames.begin(), kFieldNames.end());
  }
  std::vector<Record> records;
  for (Redis::Reply& reply : redis_.run_repeatable(commands)) records.push_back({std::move(reply)});
  return records;
}

std::vector<bool> StateStore::save(const std::vector<Update>& updates) {
  std::vector<Redis::Command> commands;
  for (const auto& [id, read, next] : updates) {
    Redis::Command& command = commands.emplace_back(
        Redis::Command{"EVAL", kSaveScript, "1", key_prefix_ + std::string(id),
                       read->fields.at(kRevision).value_or(""), lifetime_ms_});
    if (!next->stream && !next->digest) continue;
    for (std::size_t field = 0; std::string & value : fields_of(*next, revisions_())) {
      command.emplace_back(kFieldNames[field++]);
      command.push_back(std::move(value));
    }
  }
  std::vector<bool> saved;
  for (const Redis::Reply& reply : redis_.run(commands)) saved.push_back(reply.at(0) == "1");
  return saved;
}

}  // namespace rondel::serve
