#pragma once

#include <rapidjson/document.h>

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace rondel::protocol {

// Parsed JSON, in which NaN and Infinity are numbers, as they are to Triton. It is RapidJSON's for
// that, and because every request pays for the parser's speed.
class JsonDocument {
 public:
  using Value = rapidjson::Value;

  // Throws Refusal unless the text is one object.
  explicit JsonDocument(std::string_view text);

  [[nodiscard]] const Value& root() const noexcept { return document_; }

 private:
  std::string text_;  // The document's strings are in it.
  // Enough for a request with binary tensors.
  alignas(std::max_align_t) std::array<char, 2048> first_memory_;
  rapidjson::MemoryPoolAllocator<> pool_{first_memory_.data(), first_memory_.size()};
  rapidjson::Document document_{&pool_};
};

}  // namespace rondel::protocol
