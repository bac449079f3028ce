#include "tools/serve/redis.h"

#include <hiredis/hiredis.h>
#include <sys/time.h>

#include <cerrno>
#include <span>

#include "rondel/error.h"
#include "tools/serve/job.h"

namespace rondel::serve {
namespace {

constexpr std::uint16_t kRedisPort = 6379;

std::optional<std::string> item_from(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_INTEGER) return std::to_string(reply.integer);
  if (reply.str == nullptr) return std::nullopt;
  return std::string(reply.str, reply.len);
}

[[noreturn]] void unavailable(std::string_view cause) {
  throw Refusal(Status::kUnavailable, "the state store is unavailable: {}", cause);
}

}  // namespace

Redis::Redis(std::string_view url, Seconds timeout)
    : url_(net::parse_url(url)), timeout_(timeout), context_(nullptr, redisFree) {
  if ((url_.scheme != "redis" && url_.scheme != "valkey") ||
      (!url_.path.empty() && !net::whole_number<unsigned>(url_.path.substr(1)))) {
    throw Error(ErrorCode::kInvalidArgument,
                "expected a state store of redis://[user:password@]host[:port][/database]");
  }
  if (!url_.user.empty()) {
    greeting_.push_back({"AUTH", url_.user, url_.password});
  } else if (!url_.password.empty()) {
    greeting_.push_back({"AUTH", url_.password});
  }
  if (!url_.path.empty()) greeting_.push_back({"SELECT", url_.path.substr(1)});
}

void Redis::connect() {
  const auto microseconds = static_cast<long>(timeout_.count() * 1e6);
  const timeval limit{microseconds / 1'000'000, microseconds % 1'000'000};
  decltype(context_) context(
      redisConnectWithTimeout(url_.host.c_str(), url_.port.value_or(kRedisPort), limit), redisFree);
  if (!context) throw std::bad_alloc();
  if (context->err != 0 || redisSetTimeout(context.get(), limit) != REDIS_OK)
    unavailable(context->errstr);
  context_ = std::move(context);
  run(greeting_);
}

std::vector<Redis::Reply> Redis::run(const std::vector<Command>& commands) {
  if (commands.empty()) return {};
  if (!context_) connect();
  // Whatever is thrown, replies that are still to come must not be taken for a later command's.
  auto context = std::move(context_);
  for (const Command& command : commands) {
    std::vector<const char*> words;
    std::vector<std::size_t> sizes;
    for (const std::string& word : command) {
      words.push_back(word.data());
      sizes.push_back(word.size());
    }
    if (redisAppendCommandArgv(context.get(), static_cast<int>(words.size()), words.data(),
                               sizes.data()) != REDIS_OK) {
      unavailable(context->errstr);
    }
  }
  std::vector<Reply> replies(commands.size());
  for (Reply& items : replies) {
    void* read = nullptr;
    errno = 0;
    if (redisGetReply(context.get(), &read) != REDIS_OK)
      unavailable(errno == EAGAIN ? "it did not answer in time (--store-timeout)"
                                  : context->errstr);
    const std::unique_ptr<void, void (*)(void*)> owner(read, freeReplyObject);
    const auto& reply = *static_cast<const redisReply*>(read);
    if (reply.type == REDIS_REPLY_ERROR) unavailable(cite({reply.str, reply.len}));
    if (reply.type != REDIS_REPLY_ARRAY) items.push_back(item_from(reply));
    for (const redisReply* item : std::span(reply.element, reply.elements))
      items.push_back(item_from(*item));
  }
  context_ = std::move(context);
  return replies;
}

std::vector<Redis::Reply> Redis::run_repeatable(const std::vector<Command>& commands) {
  const bool was_connected = context_ != nullptr;
  const Clock::time_point start = Clock::now();
  try {
    return run(commands);
  } catch (const Refusal&) {
    if (!was_connected || Clock::now() - start > timeout_ / 2) throw;
  }
  return run(commands);
}

}  // namespace rondel::serve
