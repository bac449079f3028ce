#include "onnx/external_files.h"

#include <algorithm>
#include <system_error>

#include "base/fail.h"

namespace rondel::onnx {

namespace fs = std::filesystem;

fs::path external_file(const fs::path& model_file, const std::string& location) {
  const fs::path folder = model_file.parent_path();
  const fs::path named = location;
  std::error_code error;
  fs::path file = fs::canonical(folder / named, error);
  if (error)
    fail(ErrorCode::kIo, "cannot read external data {}: {}", quote(location), error.message());
  const fs::path inside = file.lexically_relative(fs::canonical(folder));
  const bool is_within = !inside.empty() && *inside.begin() != "..";
  // In Hugging Face's cache, the model and its data are both links into one folder of blobs.
  const bool is_linked_beside =
      named.is_relative() && std::count(named.begin(), named.end(), "..") == 0 &&
      file.parent_path() == fs::canonical(model_file, error).parent_path();
  if ((!is_within && !is_linked_beside) || !fs::is_regular_file(file)) {
    fail(ErrorCode::kInvalidModel,
         "expected external data in a file within the model's folder, got {}", quote(location));
  }
  return file;
}

}  // namespace rondel::onnx
