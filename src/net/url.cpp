#include "net/url.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "rondel/error.h"

namespace rondel::net {
namespace {

[[noreturn]] void refuse_url(std::string_view cause) {
  throw Error(ErrorCode::kInvalidArgument,
              fmt::format("expected a URL such as scheme://host:port, but {}", cause));
}

}  // namespace

Url parse_url(std::string_view text) {
  constexpr auto kNowhere = std::string_view::npos;
  if (std::ranges::any_of(text, [](unsigned char c) { return c <= ' ' || c > '~'; }))
    refuse_url("it has a space, or a character that must be percent-encoded");
  if (text.find_first_of("?#") != kNowhere) refuse_url("it has a query or a fragment");
  const std::size_t scheme_end = text.find("://");
  if (scheme_end == kNowhere) refuse_url("it has no scheme");
  Url url;
  for (const unsigned char c : text.substr(0, scheme_end))
    url.scheme += static_cast<char>(std::tolower(c));
  text.remove_prefix(scheme_end + 3);

  if (const std::size_t slash = text.find('/'); slash != kNowhere) {
    url.path = text.substr(slash);
    url.path.erase(url.path.find_last_not_of('/') + 1);
    text = text.substr(0, slash);
  }
  if (const std::size_t at = text.rfind('@'); at != kNowhere) {
    const std::size_t colon = std::min(text.find(':'), at);
    url.user = percent_decoded(text.substr(0, colon));
    if (colon < at) url.password = percent_decoded(text.substr(colon + 1, at - colon - 1));
    text.remove_prefix(at + 1);
  }
  if (const std::size_t colon = text.rfind(':'); colon != kNowhere && !text.ends_with(']')) {
    url.port = whole_number<std::uint16_t>(text.substr(colon + 1));
    if (!url.port) refuse_url("its port is not a number from 0 to 65535");
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.empty()) refuse_url("it has no host");
  url.host = text;
  return url;
}

std::string host_and_port(std::string_view host, std::uint16_t port) {
  return host.find(':') == std::string_view::npos ? fmt::format("{}:{}", host, port)
                                                  : fmt::format("[{}]:{}", host, port);
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    const bool is_plain = (c < 128 && std::isalnum(c) != 0) || c == '-' || c == '_' || c == '.';
    encoded += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded += text[i];
      continue;
    }
    const auto byte = whole_number<std::uint8_t>(text.substr(i + 1, 2), 16);
    if (!byte || i + 2 >= text.size())
      throw Error(ErrorCode::kInvalidArgument, "expected two hexadecimal digits after % in a URL");
    decoded += static_cast<char>(*byte);
    i += 2;
  }
  return decoded;
}

Query query_of(std::string_view target) {
  Query query;
  for (std::size_t mark = target.find('?'); mark != std::string_view::npos;) {
    target.remove_prefix(mark + 1);
    mark = target.find('&');
    const std::string_view pair = target.substr(0, mark);
    if (pair.empty()) continue;
    const std::size_t equals = pair.find('=');
    query.emplace_back(
        percent_decoded(pair.substr(0, equals)),
        equals == std::string_view::npos ? "" : percent_decoded(pair.substr(equals + 1)));
  }
  return query;
}

}  // namespace rondel::net
