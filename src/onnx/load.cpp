#include "onnx/load.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>

#include "base/fail.h"
#include "base/limit_checks.h"
#include "onnx/file_fingerprint.h"
#include "onnx/file_reader.h"
#include "onnx/functions.h"
#include "onnx/graph_proto.h"
#include "onnx/ops/op_table.h"
#include "onnx/save.h"
#include "onnx/stored_weights.h"
#include "rondel_onnx.pb.h"

namespace rondel::onnx {
namespace {

namespace pb = rondel_onnx;

[[noreturn]] void refuse_file(const ModelFile& file) {
  const std::string& start = file.start;
  if (start.empty()) fail(ErrorCode::kInvalidModel, "expected an ONNX model, got 0 bytes");
  if (start.size() >= 8 && start.substr(4, 4) == "ORTM") {
    fail(ErrorCode::kUnsupported,
         "expected an ONNX model, got one in ONNX Runtime's own .ort format. Use the .onnx file "
         "that convert_onnx_models_to_ort made it from, or export the model to .onnx again");
  }
  // A model opens with its IR version, which is field 1.
  if (start[0] == '\x08') {
    fail(ErrorCode::kInvalidModel,
         "expected a whole ONNX model, got {} bytes that start like one but are truncated, damaged "
         "or nested over {} graphs deep",
         file.size, kNestingCeiling);
  }
  fail(ErrorCode::kInvalidModel,
       "expected an ONNX model, got {} bytes of another format, starting {}", file.size,
       quote(start));
}

// A graph that only calls functions or ai.onnx.ml need not import the standard domain itself.
int standard_opset(const pb::ModelProto& proto) {
  Index opset = 0;
  const auto look_in = [&](const auto& imports) {
    for (const auto& entry : imports) {
      if (is_standard(entry.domain())) opset = entry.version();
      if (entry.domain() == "ai.onnx.ml" && opset == 0) opset = ops::kNewestOpset;
    }
  };
  for (const pb::FunctionProto& function : proto.functions()) look_in(function.opset_import());
  look_in(proto.opset_import());
  if (opset < 1 || opset > ops::kNewestOpset) refuse_opset(opset);
  return static_cast<int>(opset);
}

ModelMetadata metadata_of(const pb::ModelProto& proto) {
  ModelMetadata metadata{.producer_name = proto.producer_name(),
                         .producer_version = proto.producer_version(),
                         .domain = proto.domain(),
                         .description = proto.doc_string(),
                         .graph_name = proto.graph().name(),
                         .graph_description = proto.graph().doc_string(),
                         .version = proto.model_version()};
  for (const auto& entry : proto.metadata_props()) metadata.properties[entry.key()] = entry.value();
  return metadata;
}

ir::Model load(const ModelFile& file, const std::optional<std::filesystem::path>& path,
               const Limits& limits) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(file.message));
  // Freeing a large graph's small pieces one by one costs more than parsing them.
  google::protobuf::Arena arena;
  pb::ModelProto& proto = *google::protobuf::Arena::CreateMessage<pb::ModelProto>(&arena);
  // A file cut between two fields still parses, but lacks the graph or the opsets that follow it.
  if (!file.is_whole || !parse_model(bytes, proto) || !proto.has_graph() ||
      proto.opset_import_size() == 0)
    refuse_file(file);
  const bool is_rewritten = tag_renamed_weights(proto) || proto.functions_size() > 0;
  expand_functions(proto, limits);
  TensorReader tensors(path, limits, file.raw_data);
  ir::Model model = import_graph(proto, standard_opset(proto), tensors, limits);
  model.metadata = metadata_of(proto);
  model.file_fingerprint = fingerprint_of_file(file.digest, proto.graph(), tensors);
  model.file_outline = outline_of(bytes, proto, is_rewritten, tensors);
  return model;
}

}  // namespace

bool parse_model(std::span<const std::byte> bytes, pb::ModelProto& proto) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  // A level is a graph, a node and an attribute. The importer holds a model to its own limit.
  stream.SetRecursionLimit(3 * kNestingCeiling + 16);
  return proto.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

ir::Model load_file(const std::filesystem::path& path, const Limits& limits) {
  const Limits checked = checked_limits(limits);
  try {
    return load(read_model_file(path), std::filesystem::absolute(path), checked);
  } catch (const std::exception&) {
    throw current_error("model " + quote(path.string()));
  }
}

ir::Model load_bytes(std::span<const std::byte> bytes, const Limits& limits) {
  return load(read_model_file(bytes), std::nullopt, checked_limits(limits));
}

}  // namespace rondel::onnx
