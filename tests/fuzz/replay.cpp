// Stands in for libFuzzer: gives a target each of the files that are named.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <vector>

#include "target.h"

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    std::puts(argv[i]);
    (void)std::fflush(stdout);
    std::ifstream file(argv[i], std::ios::binary);
    if (!file) return 1;
    const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
  return 0;
}
