#include "cuda/nvidia_library.h"

#include <dlfcn.h>
#include <link.h>

#include "base/fail.h"

namespace rondel::cuda {
namespace {

bool holds_python_packages(const std::filesystem::path& folder) {
  return folder.filename() == "site-packages" || folder.filename() == "dist-packages";
}

// The module is PACKAGES/rondel/_core.so, and the command PREFIX/bin/rondel.
std::vector<std::filesystem::path> python_package_folders(const std::filesystem::path& binary) {
  const std::filesystem::path above = binary.parent_path().parent_path();
  if (holds_python_packages(above)) return {above};
  std::vector<std::filesystem::path> folders;
  if (binary.parent_path().filename() != "bin") return folders;
  std::error_code ignored;
  for (const auto& python : std::filesystem::directory_iterator(above / "lib", ignored)) {
    if (!python.path().filename().string().starts_with("python3")) continue;
    for (const auto& folder : std::filesystem::directory_iterator(python, ignored)) {
      if (holds_python_packages(folder)) folders.push_back(folder);
    }
  }
  return folders;
}

}  // namespace

NvidiaLibrary::NvidiaLibrary(const std::vector<std::filesystem::path>& files,
                             const std::string& advice) {
  std::string causes;
  for (const std::filesystem::path& file : files) {
    file_ = file;
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
    causes += fmt::format("{}; ", dlerror());
  }
  fail(ErrorCode::kUnsupported, "{}{}", causes, advice);
}

void* NvidiaLibrary::find_symbol(const char* name) const {
  if (void* symbol = dlsym(handle_, name)) return symbol;
  fail(ErrorCode::kUnsupported, "{} lacks {}", quote(file_), name);
}

std::filesystem::path own_binary() {
  Dl_info info{};
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&holds_python_packages), &info, reinterpret_cast<void**>(&map),
          RTLD_DL_LINKMAP);
  const bool is_library = map != nullptr && map->l_name[0] != '\0';
  std::error_code ignored;
  return std::filesystem::canonical(is_library ? map->l_name : "/proc/self/exe", ignored);
}

std::vector<std::filesystem::path> cublas_files(int major_version,
                                                const std::filesystem::path& binary) {
  const std::string name = fmt::format("libcublas.so.{}", major_version);
  // From CUDA 13 on, all of NVIDIA's packages share one folder.
  const std::string package = major_version < 13 ? "cublas" : fmt::format("cu{}", major_version);
  std::vector<std::filesystem::path> files{name};
  for (const std::filesystem::path& packages : python_package_folders(binary))
    files.push_back(packages / "nvidia" / package / "lib" / name);
  files.emplace_back("/usr/local/cuda/lib64/" + name);
  return files;
}

}  // namespace rondel::cuda
