#include "array_files.h"

#include <fmt/format.h>
#include <zip.h>

#include <array>
#include <deque>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>

#include "npy.h"
#include "rondel/error.h"

namespace rondel::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

template <class Work>
auto within(std::string_view kind, std::string_view name, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{} {:?}: {}", kind, name, error.what()));
  }
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw Error(ErrorCode::kIo, "expected a readable file, got: " +
                                    std::generic_category().message(file ? EISDIR : errno));
  }
  std::ostringstream content;
  content << file.rdbuf();
  return std::move(content).str();
}

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

struct ZipError {
  ZipError() { zip_error_init(&error); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(&error); }

  zip_error_t error{};
};

// Takes over `source`, which may be null if making it failed.
Archive open_archive(zip_source_t* source, int flags, ZipError& status, std::string_view expected) {
  Archive archive(source == nullptr ? nullptr : zip_open_from_source(source, flags, &status.error),
                  zip_discard);
  if (!archive) {
    zip_source_free(source);
    throw Error(ErrorCode::kIo,
                fmt::format("expected {}, got: {}", expected, zip_error_strerror(&status.error)));
  }
  return archive;
}

// Grows with what really comes out, whatever size the archive declares.
std::string read_entry(zip_t* archive, zip_int64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(zip_fopen_index(archive, index, 0),
                                                                 zip_fclose);
  if (!entry) throw Error(ErrorCode::kIo, zip_strerror(archive));
  std::string content;
  std::array<char, 1 << 16> piece{};
  while (const zip_int64_t count = zip_fread(entry.get(), piece.data(), piece.size())) {
    if (count < 0) throw Error(ErrorCode::kIo, zip_file_strerror(entry.get()));
    content.append(piece.data(), count);
  }
  return content;
}

NamedTensors parse_npz(std::string_view file) {
  if (file.starts_with("\x93NUMPY")) {
    throw Error(ErrorCode::kInvalidInput,
                "expected a .npz file, got a .npy file, which has no names: use --input NAME=FILE");
  }
  if (file.empty()) throw Error(ErrorCode::kInvalidInput, "expected a .npz file, got 0 bytes");
  ZipError status;
  const Archive archive =
      open_archive(zip_source_buffer_create(file.data(), file.size(), 0, &status.error), ZIP_RDONLY,
                   status, "a whole .npz file, as numpy.savez writes");
  NamedTensors tensors;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* entry = zip_get_name(archive.get(), index, 0);
    std::string_view name = entry == nullptr ? "" : entry;
    if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
    within("array", name, [&] {
      if (!tensors.emplace(name, parse_npy(read_entry(archive.get(), index))).second) {
        throw Error(ErrorCode::kInvalidInput, "expected it once in the archive, got it twice");
      }
    });
  }
  return tensors;
}

}  // namespace

NamedTensors read_npz(const std::string& path) {
  return within("file", path, [&] { return parse_npz(read_file(path)); });
}

Tensor parse_array(std::string_view file, const std::string& name) {
  if (!file.starts_with("PK")) return parse_npy(file);
  const NamedTensors all = parse_npz(file);
  const auto found = all.size() == 1 ? all.begin() : all.find(name);
  if (found == all.end()) {
    throw Error(
        ErrorCode::kInvalidInput,
        fmt::format("expected one array, or one called {:?}, got {} others", name, all.size()));
  }
  return found->second;
}

void parse_file(const std::string& path, const std::function<void(std::string_view)>& parse) {
  within("file", path, [&] { parse(read_file(path)); });
}

void refuse_overwriting(const std::string& output, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    if (std::error_code missing; std::filesystem::equivalent(input, output, missing)) {
      throw Error(ErrorCode::kInvalidArgument,
                  fmt::format("the output would overwrite {:?}, which this command reads", input));
    }
  }
}

void write_npz(const std::string& path, const NamedTensors& tensors) {
  within("file", path, [&] {
    std::deque<std::string> entries;  // The archive reads them when it is closed.
    ZipError status;
    Archive archive = open_archive(zip_source_file_create(path.c_str(), 0, -1, &status.error),
                                   ZIP_CREATE | ZIP_TRUNCATE, status, "a place to write to");
    const auto check = [&](bool ok) {
      if (!ok)
        throw Error(ErrorCode::kIo,
                    fmt::format("cannot write it: {}", zip_strerror(archive.get())));
    };
    for (const auto& [name, tensor] : tensors) {
      const std::string& entry = entries.emplace_back(to_npy(tensor));
      zip_source_t* source = zip_source_buffer(archive.get(), entry.data(), entry.size(), 0);
      const zip_int64_t index =
          zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
      if (index < 0) zip_source_free(source);
      check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
    }
    check(zip_close(archive.get()) == 0);
    [[maybe_unused]] const zip_t* freed = archive.release();  // Closing it has freed it.
  });
}

}  // namespace rondel::cli
