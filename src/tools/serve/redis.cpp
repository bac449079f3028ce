#include "tools/serve/redis.h"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "rondel/error.h"
#include "tools/serve/job.h"

namespace rondel::serve {
namespace {

constexpr std::uint16_t kRedisPort = 6379;
constexpr std::uint16_t kSentinelPort = 26379;

[[noreturn]] void unavailable(std::string_view cause) {
  throw Refusal(Status::kUnavailable, "the state store is unavailable: {}", cause);
}

[[noreturn]] void refuse_store_url() {
  throw Error(ErrorCode::kInvalidArgument,
              "expected a state store of redis://[user:password@]host[:port][/database] or "
              "redis+sentinel://[user:password@]host[:port],.../name[/database], with rediss for "
              "TLS");
}

std::optional<std::string> item_from(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_INTEGER) return std::to_string(reply.integer);
  if (reply.str == nullptr) return std::nullopt;
  return std::string(reply.str, reply.len);
}

void append_command(std::string& bytes, const Redis::Command& command) {
  std::vector<const char*> words;
  std::vector<std::size_t> sizes;
  for (const std::string& word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* text = nullptr;
  const auto size =
      redisFormatCommandArgv(&text, static_cast<int>(words.size()), words.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(char*)> owner(text, redisFreeCommand);
  bytes.append(text, size);
}

// hiredis only encodes and decodes here, because Debian 12's has no TLS.
std::vector<Redis::Reply> converse(net::BlockingConnection& connection,
                                   const std::vector<Redis::Command>& commands) {
  std::string bytes;
  for (const Redis::Command& command : commands) append_command(bytes, command);
  connection.write(bytes);
  const std::unique_ptr<redisReader, void (*)(redisReader*)> reader(redisReaderCreate(),
                                                                    redisReaderFree);
  if (!reader) throw std::bad_alloc();
  std::vector<Redis::Reply> replies;
  while (replies.size() < commands.size()) {
    void* read = nullptr;
    if (redisReaderGetReply(reader.get(), &read) != REDIS_OK)
      throw Error(ErrorCode::kIo, cite(reader->errstr));
    if (read == nullptr) {
      std::array<char, 16 << 10> piece;
      redisReaderFeed(reader.get(), piece.data(), connection.read_some(piece));
      continue;
    }
    const std::unique_ptr<void, void (*)(void*)> owner(read, freeReplyObject);
    const auto& reply = *static_cast<const redisReply*>(read);
    Redis::Reply& own = replies.emplace_back();
    if (reply.type == REDIS_REPLY_ERROR) {
      own.error.assign(reply.str, reply.len);
    } else if (reply.type != REDIS_REPLY_ARRAY) {
      own.items.push_back(item_from(reply));
    }
    for (const redisReply* item : std::span(reply.element, reply.elements))
      own.items.push_back(item_from(*item));
  }
  return replies;
}

// The value of a line of INFO's text, or nothing.
std::string info_field(std::string_view info, std::string_view name) {
  const std::string label = fmt::format("\n{}:", name);
  const std::size_t start = info.find(label);
  if (start == std::string_view::npos) return "";
  info.remove_prefix(start + label.size());
  return std::string(info.substr(0, info.find('\r')));
}

}  // namespace

Redis::Redis(const Options& options) : options_(options) {
  // Only the first of the sentinels has the scheme and the login, and only the last the path.
  std::string_view text = options.state_store;
  const std::size_t login_end = text.rfind('@', text.find('/', text.find("//") + 2));
  std::size_t comma = text.find(',', login_end == std::string_view::npos ? 0 : login_end);
  const net::Url first = places_.emplace_back(net::parse_url(text.substr(0, comma)));
  while (comma != std::string_view::npos) {
    text.remove_prefix(comma + 1);
    comma = text.find(',');
    places_.push_back(net::parse_url(fmt::format("redis://{}", text.substr(0, comma))));
  }

  constexpr std::string_view kSentinel = "+sentinel";
  std::string_view scheme = first.scheme;
  std::string_view path = places_.back().path;
  if (scheme.ends_with(kSentinel)) {
    scheme.remove_suffix(kSentinel.size());
    const std::string_view name = path.substr(0, path.find('/', 1));
    if (name.size() < 2) refuse_store_url();
    master_name_ = net::percent_decoded(name.substr(1));
    path.remove_prefix(name.size());
  }
  uses_tls_ = scheme == "rediss" || scheme == "valkeys";
  if ((!uses_tls_ && scheme != "redis" && scheme != "valkey") ||
      (places_.size() > 1 && master_name_.empty()) ||
      (!path.empty() && !net::whole_number<unsigned>(path.substr(1)))) {
    refuse_store_url();
  }
  if (!path.empty()) database_ = path.substr(1);
  if (!first.user.empty()) {
    login_.push_back({"AUTH", first.user, first.password});
  } else if (!first.password.empty()) {
    login_.push_back({"AUTH", first.password});
  }
}

Redis::Connection Redis::open(const net::Url& place) const {
  return std::make_unique<net::BlockingConnection>(
      place.host, place.port.value_or(master_name_.empty() ? kRedisPort : kSentinelPort),
      uses_tls_ ? std::optional(options_.store_authority_file) : std::nullopt,
      options_.store_timeout);
}

net::Url Redis::ask_sentinels() {
  // A sentinel that needs no login refuses the login, and answers all the same.
  std::vector<Command> commands = login_;
  commands.push_back({"SENTINEL", "get-master-addr-by-name", master_name_});
  std::string cause;
  for (std::size_t tried = 0; tried < places_.size(); ++tried) {
    try {
      const Reply reply = converse(*open(places_.front()), commands).back();
      if (reply.items.size() == 2) {
        net::Url master;
        master.host = reply.items[0].value_or("");
        master.port = net::whole_number<std::uint16_t>(reply.items[1].value_or(""));
        return master;
      }
      cause = reply.error.empty() ? "it knows no such name" : cite(reply.error);
    } catch (const Error& error) {
      cause = error.what();
    }
    std::rotate(places_.begin(), places_.begin() + 1, places_.end());
  }
  unavailable(fmt::format("no sentinel gave the master {}: {}", cite(master_name_), cause));
}

void Redis::connect() {
  Connection connection = open(master_name_.empty() ? places_.front() : ask_sentinels());
  std::vector<Command> greeting = login_;
  if (!database_.empty()) greeting.push_back({"SELECT", database_});
  greeting.push_back({"INFO"});
  const std::vector<Reply> replies = converse(*connection, greeting);
  for (const Reply& reply : replies) {
    if (!reply.error.empty()) unavailable(cite(reply.error));
  }
  const std::string info = replies.back().items.at(0).value_or("");
  if (info_field(info, "role") == "slave") {
    std::rotate(places_.begin(), places_.begin() + 1,
                places_.end());  // The next sentinel may know better.
    unavailable("the server is a replica, not the master");
  }
  server_id_ = info_field(info, "run_id");
  eviction_policy_ = info_field(info, "maxmemory_policy");
  connection_ = std::move(connection);
}

void Redis::check_settings() {
  (void)run({{"PING"}});
  if (eviction_policy_.empty() || eviction_policy_ == "noeviction") return;
  throw Error(ErrorCode::kInvalidArgument,
              fmt::format("the state store may evict live sequences: its maxmemory-policy is {}, "
                          "and must be noeviction",
                          cite(eviction_policy_)));
}

std::vector<Redis::Reply> Redis::run(const std::vector<Command>& commands) {
  if (commands.empty()) return {};
  try {
    if (!connection_) connect();
    // Whatever is thrown, replies that are still to come must not be taken for a later command's.
    Connection connection = std::move(connection_);
    std::vector<Reply> replies = converse(*connection, commands);
    // A master that has become a replica says so only when it is asked to write.
    const auto is_demoted = [](const Reply& reply) {
      return reply.error.find("READONLY") != std::string::npos;
    };
    if (std::ranges::none_of(replies, is_demoted)) connection_ = std::move(connection);
    return replies;
  } catch (const Error& error) {
    unavailable(error.code() == ErrorCode::kTimedOut ? "it did not answer in time (--store-timeout)"
                                                     : error.what());
  }
}

std::vector<Redis::Reply> Redis::run_repeatable(const std::vector<Command>& commands) {
  const bool was_connected = connection_ != nullptr;
  const Clock::time_point start = Clock::now();
  try {
    return run(commands);
  } catch (const Refusal&) {
    if (!was_connected || Clock::now() - start > options_.store_timeout / 2) throw;
  }
  return run(commands);
}

}  // namespace rondel::serve
