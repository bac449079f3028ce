// The server's log, on standard error. Any thread may write to it, and none waits for the output.
#pragma once

#include <string>
#include <string_view>

namespace rondel::serve {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

struct LogOptions {
  LogLevel level = LogLevel::kInfo;
  bool is_json = false;
};

// What a line is about. Empty fields are left out.
struct LogSubject {
  std::string_view model{};
  std::string_view version{};
  std::string_view sequence{};
};

// Owns the thread that writes the log. There is one at a time, and it outlives all that log.
class LogWriter {
 public:
  explicit LogWriter(const LogOptions& options);
  LogWriter(const LogWriter&) = delete;
  LogWriter& operator=(const LogWriter&) = delete;
  // Writes the lines that are waiting.
  ~LogWriter();
};

// Whatever the message and the subject hold, they make one line.
void log(LogLevel level, std::string_view message, const LogSubject& subject = {});

}  // namespace rondel::serve
