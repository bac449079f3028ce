#include "tools/serve/log.h"

#include <fmt/chrono.h>
#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <chrono>
#include <memory>
#include <utility>

#include "protocol/json_writer.h"
#include "protocol/refusal.h"

namespace rondel::serve {
namespace {

// If nothing reads the log, the oldest of this many lines is dropped and the server goes on.
constexpr std::size_t kMaxWaitingLines = 4096;

struct Log {
  std::shared_ptr<spdlog::details::thread_pool> writer;
  std::shared_ptr<spdlog::logger> logger;
  bool is_json = false;
};

Log& the_log() {
  static Log log;
  return log;
}

spdlog::level::level_enum spdlog_level(LogLevel level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                               spdlog::level::err};
  return kLevels[static_cast<std::size_t>(level)];
}

std::string utc_now() {
  using std::chrono::system_clock;
  const system_clock::time_point now = system_clock::now();
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(system_clock::to_time_t(now)),
                     now.time_since_epoch() / std::chrono::milliseconds(1) % 1000);
}

}  // namespace

LogWriter::LogWriter(const LogOptions& options) {
  Log& own = the_log();
  own.writer = std::make_shared<spdlog::details::thread_pool>(kMaxWaitingLines, 1);
  own.logger = std::make_shared<spdlog::async_logger>(
      "rondel", std::make_shared<spdlog::sinks::stderr_sink_mt>(), own.writer,
      spdlog::async_overflow_policy::overrun_oldest);
  own.logger->set_level(spdlog_level(options.level));
  own.logger->set_pattern(options.is_json ? "%v" : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                          spdlog::pattern_time_type::utc);
  own.is_json = options.is_json;
}

LogWriter::~LogWriter() { the_log() = {}; }

void log(LogLevel level, std::string_view message, const LogSubject& subject) {
  const Log& own = the_log();
  const spdlog::level::level_enum severity = spdlog_level(level);
  if (!own.logger->should_log(severity)) return;
  const std::array<std::pair<const char*, std::string_view>, 3> fields{
      {{"model", subject.model}, {"version", subject.version}, {"sequence", subject.sequence}}};
  std::string line;
  if (own.is_json) {
    protocol::JsonWriter json(line);
    json.object([&] {
      json.member("time", utc_now());
      json.member("level", spdlog::level::to_string_view(severity).data());
      for (const auto& [name, value] : fields) {
        if (!value.empty()) json.member(name, value);
      }
      json.member("message", message);
    });
  } else {
    for (const auto& [name, value] : fields) {
      if (!value.empty()) line += fmt::format("{}={:?} ", name, value);
    }
    line += protocol::printable(message);
  }
  own.logger->log(severity, spdlog::string_view_t(line));
}

}  // namespace rondel::serve
