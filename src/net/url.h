#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondel::net {

// scheme://[user[:password]@]host[:port][/path]
struct Url {
  std::string scheme;  // In lower case.
  std::string user;
  std::string password;
  std::string host;  // An IPv6 address is without its brackets.
  std::optional<std::uint16_t> port;
  std::string path;  // Still encoded, and without a slash at its end.
};

// Throws Error, whose message does not repeat the text, since that may hold a password.
[[nodiscard]] Url parse_url(std::string_view text);

// Such as "127.0.0.1:80" or "[::1]:80".
[[nodiscard]] std::string host_and_port(std::string_view host, std::uint16_t port);

[[nodiscard]] std::string percent_encoded(std::string_view text);
// Throws Error for a % without two hexadecimal digits.
[[nodiscard]] std::string percent_decoded(std::string_view text);

// The names and values after the ? of a request's target, decoded. Throws as percent_decoded()
// does.
using Query = std::vector<std::pair<std::string, std::string>>;
[[nodiscard]] Query query_of(std::string_view target);

// Empty unless all of the text is a number that T can hold.
template <class T>
[[nodiscard]] std::optional<T> whole_number(std::string_view text, int base = 10) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace rondel::net
