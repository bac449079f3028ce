#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/blocking_connection.h"
#include "net/url.h"
#include "tools/serve/options.h"

namespace rondel::serve {

// A blocking connection to Redis or Valkey, made when it is needed, and by way of Sentinel if the
// URL says so. It is for one thread at a time.
class Redis {
 public:
  using Command = std::vector<std::string>;
  struct Reply {
    // An array's items, or any other reply as one item. A number is its digits, and nil is empty.
    std::vector<std::optional<std::string>> items;
    std::string error;  // Empty unless the server refused this one command.
  };

  // Connects to nothing yet. Throws Error if the state store's URL is malformed.
  explicit Redis(const Options& options);

  // Sends all before it reads any reply. Throws Refusal if the connection fails, and then any of
  // the commands may have run, or may still run.
  std::vector<Reply> run(const std::vector<Command>& commands);
  // The same, but tried again if the kept connection turns out to be closed.
  std::vector<Reply> run_repeatable(const std::vector<Command>& commands);

  // Connects. Throws Refusal if that fails, and Error if the server may evict keys.
  void check_settings();
  // Tells the process at the other end of the latest connection from any other.
  [[nodiscard]] const std::string& server_id() const noexcept { return server_id_; }

 private:
  using Connection = std::unique_ptr<net::BlockingConnection>;

  [[nodiscard]] Connection open(const net::Url& place) const;
  [[nodiscard]] net::Url ask_sentinels();
  void connect();

  const Options& options_;
  std::vector<net::Url> places_;  // The server, or else the sentinels.
  std::string master_name_;       // Empty without Sentinel.
  bool uses_tls_ = false;
  std::vector<Command> login_;
  std::string database_;

  Connection connection_;
  std::string server_id_;
  std::string eviction_policy_;
};

}  // namespace rondel::serve
