#include "tools/serve/stored_record.h"

#include <utility>

#include "net/url.h"
#include "protocol/http_body.h"
#include "tools/serve/job.h"

namespace rondel::serve {
namespace {

constexpr std::string_view kStoreFormat = "1";

enum Field { kFormat, kRevision, kChunk, kState, kDigest, kAnswer, kAnswerJson, kFieldCount };

std::string_view stored_text(const StoredRecord& record, Field field) {
  const std::optional<std::string>& value = record.values.at(field);
  return value ? std::string_view(*value) : std::string_view();
}

template <class T>
T stored_number(const StoredRecord& record, Field field) {
  if (const auto number = net::whole_number<T>(stored_text(record, field))) return *number;
  throw Refusal(Status::kConflict, "the stored sequence is damaged: its '{}' is no number",
                StoredRecord::kFieldNames[field]);
}

}  // namespace

std::vector<std::string> StoredRecord::fields_of(const Sequence& sequence, std::string revision) {
  std::array<std::string, kFieldCount> values{std::string(kStoreFormat), std::move(revision),
                                              std::to_string(sequence.chunk)};
  if (sequence.stream) {
    const std::vector<std::byte> snapshot = sequence.stream->snapshot();
    values[kState].assign(reinterpret_cast<const char*>(snapshot.data()), snapshot.size());
  }
  if (sequence.digest) {
    std::vector<protocol::Outgoing> outputs;
    for (const auto& [name, tensor] : sequence.answer) outputs.push_back({name, &tensor});
    protocol::Body body = protocol::write_response({"", "", "", outputs});
    values[kDigest] = std::to_string(*sequence.digest);
    values[kAnswer] = std::move(body.bytes);
    values[kAnswerJson] = std::move(body.json_length);
  }
  std::vector<std::string> fields;
  for (std::size_t field = 0; field < values.size(); ++field) {
    fields.emplace_back(kFieldNames[field]);
    fields.push_back(std::move(values[field]));
  }
  return fields;
}

bool StoredRecord::exists() const noexcept { return !values.empty() && values[kFormat]; }

std::string StoredRecord::revision() const {
  return values.empty() ? "" : std::string(stored_text(*this, kRevision));
}

Sequence StoredRecord::outline() const {
  if (const std::string_view format = stored_text(*this, kFormat); format != kStoreFormat) {
    throw Refusal(Status::kConflict, "the stored sequence has format {}, and this release reads {}",
                  cite(format), kStoreFormat);
  }
  Sequence sequence{version_number, !stored_text(*this, kState).empty(),
                    stored_number<std::uint64_t>(*this, kChunk)};
  if (!stored_text(*this, kDigest).empty())
    sequence.digest = stored_number<std::uint32_t>(*this, kDigest);
  return sequence;
}

NamedTensors StoredRecord::answer() const {
  return protocol::read_response(stored_text(*this, kAnswer), stored_text(*this, kAnswerJson));
}

void StoredRecord::restore(Sequence& sequence, std::span<const VersionPtr> versions) const {
  const std::string_view snapshot = stored_text(*this, kState);
  for (const VersionPtr& version : versions) {
    try {
      sequence.stream.emplace(version->start()).restore(std::as_bytes(std::span(snapshot)));
      sequence.version = version;
      return;
    } catch (const std::exception&) {
      if (&version == &versions.back()) throw;
    }
  }
}

}  // namespace rondel::serve
