#pragma once

namespace rondel::cli {

// Replaces this process with rondel-serve, which lies beside the command, or throws Error. That is
// a program of its own because gRPC's fifty libraries would slow the start of every other command.
// `arguments` starts with "serve", and ends with null.
[[noreturn]] void become_server(char** arguments);

}  // namespace rondel::cli
