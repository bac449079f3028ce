#pragma once

#include "net/channel.h"
//
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

namespace rondel::net {

namespace http = boost::beast::http;

// Holds a connection's unread bytes, and feeds them to Beast's parser for one message at a time.
template <bool kIsRequest>
class MessageReader {
 public:
  using Parser = http::parser<kIsRequest, http::string_body>;
  static constexpr std::uint32_t kMaxHeaderBytes = 16 << 10;

  void begin_message(std::uint64_t max_body_bytes) {
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(max_body_bytes);
  }

  // Where the next bytes go.
  [[nodiscard]] asio::mutable_buffer space() {
    std::memmove(bytes_.data(), bytes_.data() + begin_, end_ - begin_);
    const bool was_full = end_ == bytes_.size();
    end_ -= std::exchange(begin_, 0);
    if (was_full && bytes_.size() < kLargest) bytes_.resize(2 * bytes_.size());
    return {bytes_.data() + end_, bytes_.size() - end_};
  }
  void commit(std::size_t bytes) noexcept { end_ += bytes; }
  void discard() noexcept { begin_ = end_; }
  [[nodiscard]] bool has_unread() const noexcept { return begin_ < end_; }

  // Goes on to the end of the header or, if that is past, of the message, as far as the bytes last.
  [[nodiscard]] Failure parse() {
    const bool in_body = parser_->is_header_done();
    while (has_unread() && !parser_->is_done() && parser_->is_header_done() == in_body) {
      Failure failure;
      begin_ += parser_->put(asio::const_buffer(bytes_.data() + begin_, end_ - begin_), failure);
      // Beast sets no limit of its own on a chunk's header or on trailers.
      if (failure == http::error::need_more)
        return end_ - begin_ > kMaxHeaderBytes ? Failure(http::error::header_limit) : Failure();
      if (failure) return failure;
    }
    return {};
  }

  [[nodiscard]] Parser& parser() noexcept { return *parser_; }
  [[nodiscard]] const Parser& parser() const noexcept { return *parser_; }
  // Empty if there is none.
  [[nodiscard]] std::string_view header(std::string_view name) const {
    const auto value = parser_->get()[boost::beast::string_view(name.data(), name.size())];
    return {value.data(), value.size()};
  }

 private:
  static constexpr std::size_t kLargest = 64 << 10;

  std::vector<char> bytes_ = std::vector<char>(4 << 10);
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::optional<Parser> parser_;
};

}  // namespace rondel::net
