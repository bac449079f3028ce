// NVIDIA's libraries are loaded when a GPU is opened, so that rondel itself loads without them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace rondel::cuda {

// It stays loaded for the life of the process.
class NvidiaLibrary {
 public:
  // Loads the first of `files` that it can. Throws Error, ending with `advice`, if there is none.
  NvidiaLibrary(const std::vector<std::filesystem::path>& files, const std::string& advice);

  // Throws Error if the library lacks the function.
  template <class Function>
  [[nodiscard]] Function* find(const char* name) const {
    return reinterpret_cast<Function*>(find_symbol(name));
  }

 private:
  [[nodiscard]] void* find_symbol(const char* name) const;

  void* handle_ = nullptr;
  std::string file_;
};

// The program or the shared library that holds this code.
[[nodiscard]] std::filesystem::path own_binary();

// Where cuBLAS may be, in order: on the loader's path, in NVIDIA's Python package in the
// environment that `binary` was installed into, and in the toolkit's usual folder.
[[nodiscard]] std::vector<std::filesystem::path> cublas_files(int major_version,
                                                              const std::filesystem::path& binary);

}  // namespace rondel::cuda
