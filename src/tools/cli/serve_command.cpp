#include "serve_command.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "rondel/error.h"

namespace rondel::cli {

void become_server(char** arguments) {
  std::string program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("rondel-serve");
  arguments[0] = program.data();
  execv(program.c_str(), arguments);
  const std::string cause = std::generic_category().message(errno);
  throw Error(ErrorCode::kUnsupported,
              fmt::format("cannot start {}: {}. It is built with -Dserve=enabled, once "
                          "scripts/setup has installed what it needs",
                          program, cause));
}

}  // namespace rondel::cli
