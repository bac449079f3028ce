// A sequence as the fields of a Redis hash, in the format of docs/serving.md.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/serve/sequence.h"

namespace rondel::serve {

// Its calls throw Refusal or Error if the record is damaged, or of another model or format.
struct StoredRecord {
  static constexpr std::array kFieldNames{"format", "revision", "chunk",      "state",
                                          "digest", "answer",   "answer_json"};

  // The names and the values, in turn.
  [[nodiscard]] static std::vector<std::string> fields_of(const Sequence& sequence,
                                                          std::string revision);

  [[nodiscard]] bool exists() const noexcept;
  [[nodiscard]] std::string revision() const;  // Empty if the record does not exist.
  // Without its stream and its answer, which not every chunk needs.
  [[nodiscard]] Sequence outline() const;
  [[nodiscard]] NamedTensors answer() const;
  // Gives the sequence its stream, on the first of the versions that the state fits.
  void restore(Sequence& sequence, std::span<const VersionPtr> versions) const;

  std::string version_number;
  std::vector<std::optional<std::string>> values{};  // In the order of kFieldNames, or none.
};

}  // namespace rondel::serve
