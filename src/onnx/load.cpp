#include "onnx/load.h"

#include <fmt/format.h>

#include <fstream>
#include <limits>
#include <set>

#include "base/fail.h"
#include "onnx/file_fingerprint.h"
#include "onnx/graph_proto.h"
#include "ops/op_table.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

namespace pb = rondel_onnx;

void check_size(std::uintmax_t bytes) {
  if (bytes > std::numeric_limits<int>::max()) {
    fail(ErrorCode::kLimitExceeded,
         "expected an ONNX model of under 2 GiB, apart from external data, got {} bytes", bytes);
  }
}

[[noreturn]] void refuse_bytes(std::span<const std::byte> bytes) {
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()),
                               std::min<std::size_t>(bytes.size(), 24));
  if (start.empty()) fail(ErrorCode::kInvalidModel, "expected an ONNX model, got 0 bytes");
  // A model opens with its IR version, which is field 1.
  if (start[0] == '\x08') {
    fail(ErrorCode::kInvalidModel,
         "expected a whole ONNX model, got {} bytes that start like one but are truncated, damaged "
         "or nested over 30 graphs deep",
         bytes.size());
  }
  fail(ErrorCode::kInvalidModel,
       "expected an ONNX model, got {} bytes of another format, starting {}", bytes.size(),
       quote(start));
}

void find_missing(const pb::GraphProto& graph, std::set<std::string>& missing) {
  for (const pb::NodeProto& node : graph.node()) {
    if (ops::find_operator(operator_name(node)) == nullptr) missing.insert(operator_name(node));
    for (const pb::AttributeProto& attribute : node.attribute())
      find_missing(attribute.g(), missing);
  }
}

int standard_opset(const pb::ModelProto& proto) {
  Index opset = 0;
  for (const auto& entry : proto.opset_import()) {
    if (is_standard(entry.domain())) opset = entry.version();
  }
  if (opset < ops::kOldestOpset || opset > ops::kNewestOpset) {
    fail(ErrorCode::kUnsupported, "expected opset {} to {}, got {}", ops::kOldestOpset,
         ops::kNewestOpset, opset);
  }
  return static_cast<int>(opset);
}

graph::Model load(std::span<const std::byte> bytes,
                  const std::optional<std::filesystem::path>& folder) {
  check_size(bytes.size());
  pb::ModelProto proto;
  // A file cut between two fields still parses, but lacks the graph or the opsets that follow it.
  if (!proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !proto.has_graph() ||
      proto.opset_import_size() == 0) {
    refuse_bytes(bytes);
  }
  try {
    graph::Model model = import_graph(proto, standard_opset(proto), folder);
    model.file_fingerprint = fingerprint_of_file(bytes, proto.graph(), folder);
    return model;
  } catch (const Error& error) {
    // Its user should learn of these now, and they are often what brought the unsupported form.
    std::set<std::string> missing;
    find_missing(proto.graph(), missing);
    if (missing.empty()) throw;
    fail(error.code(), "{}; and the model uses operators that rondel lacks: {}", error.what(),
         quote_all(missing));
  }
}

std::string read_file(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (!error) {
    check_size(size);
    std::string bytes(size, '\0');
    if (std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) return bytes;
    error.assign(errno, std::generic_category());
  }
  fail(ErrorCode::kIo, "expected a readable ONNX file, got: {}", error.message());
}

}  // namespace

graph::Model load_file(const std::filesystem::path& path) {
  try {
    const std::string bytes = read_file(path);
    return load(std::as_bytes(std::span(bytes)), std::filesystem::absolute(path).parent_path());
  } catch (const std::exception&) {
    throw current_error("model " + quote(path.string()));
  }
}

graph::Model load_bytes(std::span<const std::byte> bytes) { return load(bytes, std::nullopt); }

}  // namespace rondel::onnx
