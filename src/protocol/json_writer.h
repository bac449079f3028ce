#pragma once

#include <fmt/format.h>
#include <rapidjson/writer.h>

#include <array>
#include <cmath>
#include <concepts>
#include <string>
#include <string_view>

namespace rondel::protocol {

// Appends JSON to a string. All JSON that the server and the remote back end send is written by it.
// NaN and Infinity are numbers here, as they are to Triton.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& text) : sink_{text} {}

  template <class WriteMembers>
  void object(const WriteMembers& write_members) {
    writer_.StartObject();
    write_members();
    writer_.EndObject();
  }
  template <class Items, class WriteItem>
  void array(const Items& items, const WriteItem& write_item) {
    writer_.StartArray();
    for (const auto& item : items) write_item(item);
    writer_.EndArray();
  }
  // An array with an object for each item.
  template <class Items, class WriteMembers>
  void objects(const Items& items, const WriteMembers& write_members) {
    array(items, [&](const auto& item) { object([&] { write_members(item); }); });
  }
  // An array of strings or numbers.
  template <class Items>
  void values(const Items& items) {
    array(items, [&](const auto& item) { value(item); });
  }

  JsonWriter& key(std::string_view name) {
    value(name);
    return *this;
  }
  template <class T>
  JsonWriter& member(std::string_view name, const T& own) {
    key(name).value(own);
    return *this;
  }

  void value(std::string_view text) {
    writer_.String(text.empty() ? "" : text.data(), text.size());
  }
  template <std::integral T>
  void value(T number) {
    if constexpr (std::is_same_v<T, bool>) {
      writer_.Bool(number);
    } else if constexpr (std::is_signed_v<T>) {
      writer_.Int64(number);
    } else {
      writer_.Uint64(number);
    }
  }
  // A float is written as a double, so that a reader that goes by way of one gets the same bits.
  // RapidJSON's own digits are not always the shortest, and it refuses what is not finite.
  template <std::floating_point T>
  void value(T number) {
    std::array<char, 32> digits;
    std::string_view text;
    if (std::isnan(number)) {
      text = "NaN";
    } else if (std::isinf(number)) {
      text = number > 0 ? "Infinity" : "-Infinity";
    } else if (number == 0) {
      text = std::signbit(number) ? "-0.0" : "0.0";
    } else {
      text = {digits.data(), fmt::format_to(digits.data(), "{}", static_cast<double>(number))};
    }
    writer_.RawValue(text.data(), text.size(), rapidjson::kNumberType);
  }

 private:
  struct Sink {
    // NOLINTBEGIN(readability-identifier-naming): RapidJSON's names.
    using Ch = char;
    void Put(char c) const { text.push_back(c); }
    static void Flush() {}
    // NOLINTEND(readability-identifier-naming)

    std::string& text;
  };

  Sink sink_;
  rapidjson::Writer<Sink> writer_{sink_};
};

}  // namespace rondel::protocol
