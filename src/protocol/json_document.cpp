#include "protocol/json_document.h"

#include <rapidjson/error/en.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "protocol/refusal.h"
#include "rondel/tensor.h"

namespace rondel::protocol {
namespace {

// A tensor of the highest rank, nested within a request.
constexpr int kMaxJsonDepth = kMaxRank + 8;

// Passes the reader's events on to a document. It bounds their depth, and rounds numbers correctly,
// which RapidJSON 1.1 does not.
class JsonEvents : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonEvents> {
 public:
  explicit JsonEvents(rapidjson::Document& document) : document_(document) {}

  // NOLINTBEGIN(readability-identifier-naming): RapidJSON's names.
  bool Null() { return document_.Null(); }
  bool Bool(bool value) { return document_.Bool(value); }
  bool String(const char* text, unsigned size, bool copy) {
    // RapidJSON 1.1 lets an escape stand for the second half of a surrogate pair alone.
    const auto is_surrogate = [](unsigned char a, unsigned char b) {
      return a == 0xED && b >= 0xA0;
    };
    return std::adjacent_find(text, text + size, is_surrogate) == text + size &&
           document_.String(text, size, copy);
  }
  bool StartObject() { return ++depth_ <= kMaxJsonDepth && document_.StartObject(); }
  bool EndObject(unsigned size) { return --depth_, document_.EndObject(size); }
  bool StartArray() { return ++depth_ <= kMaxJsonDepth && document_.StartArray(); }
  bool EndArray(unsigned size) { return --depth_, document_.EndArray(size); }

  bool RawNumber(const char* text, unsigned size, bool /*copy*/) {
    const auto read = [&](auto& value) {
      const auto [end, error] = std::from_chars(text, text + size, value);
      return error == std::errc{} && end == text + size;
    };
    if (std::uint64_t value = 0; read(value)) return document_.Uint64(value);
    if (std::int64_t value = 0; read(value) && value != 0) return document_.Int64(value);
    if (double value = 0; read(value)) return document_.Double(value);
    // Beyond a double's range, where strtod gives the nearest: zero or infinity.
    char* end = nullptr;
    const double nearest = std::strtod(text, &end);
    return end == text + size && document_.Double(nearest);
  }
  // NOLINTEND(readability-identifier-naming)

  [[nodiscard]] bool is_too_deep() const { return depth_ > kMaxJsonDepth; }

 private:
  rapidjson::Document& document_;
  int depth_ = 0;
};

// Checking UTF-8 a character at a time would double the time of parsing.
bool is_ascii(std::string_view text) noexcept {
  std::uint64_t bits = 0;
  for (std::uint64_t word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    bits |= word;
  }
  for (const unsigned char byte : text) bits |= byte;
  return (bits & 0x8080808080808080) == 0;
}

}  // namespace

JsonDocument::JsonDocument(std::string_view text) {
  // The check of a UTF-8 sequence that is cut short reads on past the end.
  constexpr std::size_t kPadding = 4;
  text_.reserve(text.size() + kPadding);
  text_.append(text).append(kPadding, '\0');
  if (text.starts_with("\xEF\xBB\xBF")) text_.replace(0, 3, "   ");  // A byte-order mark.
  auto parse = [&](rapidjson::Document& document) {
    constexpr unsigned kFlags = rapidjson::kParseInsituFlag | rapidjson::kParseNanAndInfFlag |
                                rapidjson::kParseNumbersAsStringsFlag;
    rapidjson::InsituStringStream stream(text_.data());
    JsonEvents events(document);
    rapidjson::Reader reader;
    const rapidjson::ParseResult result =
        is_ascii(text)
            ? reader.Parse<kFlags>(stream, events)
            : reader.Parse<kFlags | rapidjson::kParseValidateEncodingFlag>(stream, events);
    if (events.is_too_deep())
      throw Refusal(Status::kBadRequest, "the JSON is nested more than {} deep", kMaxJsonDepth);
    if (result.IsError()) {
      throw Refusal(Status::kBadRequest, "malformed JSON at byte {}: {}", result.Offset(),
                    result.Code() == rapidjson::kParseErrorTermination
                        ? "Invalid number or string."
                        : rapidjson::GetParseError_En(result.Code()));
    }
    if (stream.Tell() != text.size())
      throw Refusal(Status::kBadRequest, "malformed JSON at byte {}: a zero byte", stream.Tell());
    return true;
  };
  document_.Populate(parse);
  if (!document_.IsObject()) throw Refusal(Status::kBadRequest, "expected a JSON object");
}

}  // namespace rondel::protocol
