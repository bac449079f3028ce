#include "tools/serve/model_config.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <random>

#include "protocol/messages.h"
#include "protocol/refusal.h"

namespace rondel::serve {
namespace {

class FirstParseError final : public google::protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#else
  void AddError(int line, int /*column*/, const std::string& message) override {
#endif
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, protocol::printable(message));
  }

  std::string text;
};

std::string contents_of(const std::filesystem::path& path, std::int64_t max_bytes) {
  std::error_code failure;
  const std::uintmax_t size = std::filesystem::file_size(path, failure);
  if (failure)
    refuse_config("cannot read {}: {}", protocol::cite(path.string()), failure.message());
  if (size > static_cast<std::uintmax_t>(max_bytes))
    refuse_config("{} has over {} bytes", protocol::cite(path.string()), max_bytes);
  std::string contents(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(contents.data(), std::ssize(contents)))
    refuse_config("cannot read {}", protocol::cite(path.string()));
  return contents;
}

void require_plain_name(std::string_view field, const std::filesystem::path& name) {
  if (name.is_absolute() || std::ranges::count(name, std::filesystem::path("..")) > 0)
    refuse_config("{} {} leads out of the model's folder", field, protocol::cite(name.string()));
}

void refuse_what_changes_answers(const triton::Config& config) {
  const auto refuse_if = [](bool is_set, std::string_view field) {
    if (is_set) refuse_config("{} is not supported", field);
  };
  refuse_if(config.has_ensemble_scheduling() || config.platform() == "ensemble",
            "an ensemble (ensemble_scheduling)");
  if (const std::string& platform = config.platform();
      !platform.empty() && platform != "onnxruntime_onnx" && platform != "onnx_onnxv1") {
    refuse_config("the platform {} is not supported, only ONNX models", protocol::cite(platform));
  }
  if (const std::string& backend = config.backend();
      !backend.empty() && backend != "onnxruntime" && backend != "rondel") {
    refuse_config("the backend {} is not supported, only ONNX models", protocol::cite(backend));
  }
  refuse_if(!config.runtime().empty(), "runtime");
  refuse_if(!config.batch_input().empty(), "batch_input");
  refuse_if(!config.batch_output().empty(), "batch_output");
  refuse_if(!config.cc_model_filenames().empty(), "cc_model_filenames");
  refuse_if(!config.model_operations().op_library_filename().empty(), "model_operations");
  refuse_if(config.model_transaction_policy().decoupled(), "model_transaction_policy.decoupled");
  refuse_if(!config.model_repository_agents().agents().empty(), "model_repository_agents");
  refuse_if(config.sequence_batching().iterative_sequence(), "iterative_sequence");
  for (const auto* ports : {&config.input(), &config.output()}) {
    for (const triton::Port& port : *ports) {
      refuse_if(port.is_shape_tensor(), "is_shape_tensor");
      refuse_if(port.allow_ragged_batch(), "allow_ragged_batch");
      refuse_if(port.is_non_linear_format_io(), "is_non_linear_format_io");
    }
  }
}

}  // namespace

ModelConfig read_config(const std::filesystem::path& folder) {
  constexpr std::int64_t kMaxConfigBytes = 16 << 20;
  constexpr int kMaxDepth = 32;
  std::string text = contents_of(folder / kConfigFileName, kMaxConfigBytes);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  ModelConfig config{folder, {}};
  FirstParseError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxDepth);
  if (!parser.ParseFromString(text, &config.fields)) refuse_config("{}", error.text);
  refuse_what_changes_answers(config.fields);
  if (config.fields.max_batch_size() < 0) refuse_config("max_batch_size is negative");
  require_plain_name("default_model_filename", config.fields.default_model_filename());
  return config;
}

Shape ModelConfig::shape_of_one_row(
    const google::protobuf::RepeatedField<std::int64_t>& dims) const {
  Shape shape(fields.max_batch_size() > 0 ? 1 : 0, 1);
  for (const std::int64_t extent : dims) shape.push_back(extent == -1 ? 1 : extent);
  return shape;
}

Tensor ModelConfig::tensor_from(const triton::Data& data, std::string_view subfolder,
                                std::int64_t max_bytes) const {
  const DType dtype = dtype_from(data.data_type());
  const Shape shape = shape_of_one_row(data.dims());
  if (byte_size(dtype, shape) > static_cast<std::size_t>(max_bytes))
    refuse_config("{}: the shape {} is over --max-tensor-bytes", subfolder, to_string(shape));
  if (const std::string& file = data.has_data_file() ? data.data_file() : data.input_data_file();
      !file.empty()) {
    require_plain_name("the data file", file);
    return protocol::tensor_from_bytes(fmt::format("{}/{}", subfolder, file), dtype, shape,
                                       contents_of(folder / subfolder / file, max_bytes));
  }
  if (!data.zero_data() && !data.random_data())
    refuse_config("{}: expected zero_data or the name of a data file", subfolder);
  Tensor tensor = Tensor::zeros(dtype, shape);
  // Integers stay zero, because random ones would be refused as indices or lengths.
  if (data.random_data() && dtype == DType::kFloat32) {
    std::minstd_rand random;
    for (float& value : tensor.mutable_values<float>())
      value = std::generate_canonical<float, 24>(random);
  }
  return tensor;
}

DType dtype_from(triton::DataType type) {
  constexpr std::string_view kPrefix = "TYPE_";
  if (type == triton::TYPE_INVALID || type == triton::TYPE_BF16 || !triton::DataType_IsValid(type))
    refuse_config("a data_type is missing, or is not supported: {}", triton::DataType_Name(type));
  return protocol::dtype_named(
      type == triton::TYPE_STRING ? "BYTES" : triton::DataType_Name(type).substr(kPrefix.size()),
      kConfigFileName);
}

triton::DataType config_type_of(DType dtype) {
  triton::DataType type = triton::TYPE_STRING;  // The one type whose two names differ.
  (void)triton::DataType_Parse(fmt::format("TYPE_{}", protocol::datatype_name(dtype)), &type);
  return type;
}

}  // namespace rondel::serve
