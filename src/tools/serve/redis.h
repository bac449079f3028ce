#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/url.h"
#include "tools/serve/options.h"

struct redisContext;

namespace rondel::serve {

// A blocking connection to Redis or Valkey, made when it is needed. For one thread at a time.
class Redis {
 public:
  using Command = std::vector<std::string>;
  // An array's items, or any other reply as one item. A number is its digits, and nil is empty.
  using Reply = std::vector<std::optional<std::string>>;

  // Throws Error unless it is redis://[user:password@]host[:port][/database].
  Redis(std::string_view url, Seconds timeout);

  // Sends all before it reads any reply. Throws Refusal if the server fails, or fails any of them.
  std::vector<Reply> run(const std::vector<Command>& commands);
  // The same, but tried again if the kept connection turns out to be closed.
  std::vector<Reply> run_repeatable(const std::vector<Command>& commands);

 private:
  void connect();

  net::Url url_;
  std::vector<Command> greeting_;
  Seconds timeout_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace rondel::serve
