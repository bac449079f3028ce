#include "tools/serve/grpc_messages.h"

#include <algorithm>
#include <utility>

#include "inference.pb.h"
#include "rondel/gpu_fault.h"
#include "tools/serve/reports.h"

namespace rondel::serve {
namespace {

namespace pb = rondel_inference;

template <class Message>
Message parsed(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    throw Refusal(Status::kBadRequest, "the message is not the protocol's for this call");
  return message;
}

protocol::Parameter parameter_from(const pb::Parameter::Value& value) {
  if (value.has_flag()) return value.flag();
  if (value.has_text()) return std::string_view(value.text());
  if (value.has_unsigned_number()) return std::uint64_t{value.unsigned_number()};
  if (value.has_signed_number() && value.signed_number() >= 0)
    return static_cast<std::uint64_t>(value.signed_number());
  return {};
}

template <class T>
const auto& field_for(const pb::TensorEntry::Contents& contents) {
  if constexpr (std::is_same_v<T, bool>) {
    return contents.bools();
  } else if constexpr (std::is_same_v<T, float>) {
    return contents.floats();
  } else if constexpr (std::is_same_v<T, double>) {
    return contents.doubles();
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return contents.int64s();
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    return contents.uint64s();
  } else if constexpr (std::is_signed_v<T>) {
    return contents.ints();
  } else {
    return contents.uints();
  }
}

Tensor tensor_from_contents(const pb::TensorEntry& entry, DType dtype, const Shape& shape) {
  if (dtype == DType::kString) {
    const auto& strings = entry.contents().strings();
    return protocol::tensor_from_strings(entry.name(), shape, {strings.begin(), strings.end()});
  }
  Tensor tensor;
  protocol::with_element_type(dtype, [&]<class T>(T /*zero*/) {
    if constexpr (std::is_same_v<T, Half>) {
      throw Refusal(Status::kBadRequest, "tensor {}: FP16 must be sent raw", cite(entry.name()));
    } else {
      const auto& values = field_for<T>(entry.contents());
      tensor = protocol::tensor_for_values(entry.name(), dtype, shape, values.size());
      for (int i = 0; T & element : tensor.mutable_values<T>()) {
        element = static_cast<T>(values[i]);
        if (std::is_integral_v<T> && element != values[i]) {
          throw Refusal(Status::kBadRequest, "tensor {}: value {} is not one that {} can hold",
                        cite(entry.name()), i, entry.datatype());
        }
        ++i;
      }
    }
  });
  return tensor;
}

void read_inputs(const pb::InferRequest& message, NamedTensors& inputs) {
  const auto& raw = message.raw_input_contents();
  const auto has_contents = [](const pb::TensorEntry& entry) { return entry.has_contents(); };
  if (!raw.empty() &&
      (raw.size() != message.inputs_size() ||
       std::any_of(message.inputs().begin(), message.inputs().end(), has_contents))) {
    throw Refusal(Status::kBadRequest,
                  "expected raw_input_contents for each of {} inputs and no typed contents, got {}",
                  message.inputs_size(), raw.size());
  }
  for (int i = 0; i < message.inputs_size(); ++i) {
    const pb::TensorEntry& entry = message.inputs(i);
    const DType dtype = protocol::dtype_named(entry.datatype(), entry.name());
    Shape shape(entry.shape().begin(), entry.shape().end());
    protocol::add_tensor(
        inputs, entry.name(),
        raw.empty() ? tensor_from_contents(entry, dtype, shape)
                    : protocol::tensor_from_bytes(entry.name(), dtype, std::move(shape), raw[i]));
  }
}

void describe_tensor(std::string_view name, DType dtype, const Shape& shape,
                     pb::TensorEntry& entry) {
  entry.set_name(std::string(name));
  entry.set_datatype(std::string(protocol::datatype_name(dtype)));
  for (const std::int64_t extent : shape) entry.add_shape(extent);
}

std::string health_message(bool is_up) {
  pb::Health health;
  health.set_is_up(is_up);
  return health.SerializeAsString();
}

std::string server_metadata_message() {
  pb::ServerMetadata metadata;
  metadata.set_name(kServerName);
  metadata.set_version(std::string(version()));
  for (const char* extension : kExtensions) metadata.add_extensions(extension);
  return metadata.SerializeAsString();
}

std::string model_metadata_message(const ServedModel& model, const ModelVersion& version) {
  pb::ModelMetadata metadata;
  metadata.set_name(model.name());
  for (const VersionPtr& active : model.versions().active())
    metadata.add_versions(active->number());
  metadata.set_platform(kPlatform);
  for (const TensorDescription& input : version.signature().inputs())
    describe_tensor(input.name, input.dtype, input.shape, *metadata.add_inputs());
  for (const TensorDescription& output : version.signature().outputs())
    describe_tensor(output.name, output.dtype, output.shape, *metadata.add_outputs());
  return metadata.SerializeAsString();
}

std::string config_message(const ServedModel& model, const ModelVersion& version) {
  const Signature& signature = version.signature();
  pb::ConfigResponse response;
  pb::ConfigResponse::Config& config = *response.mutable_config();
  config.set_name(model.name());
  config.set_platform(kPlatform);
  config.set_backend(kServerName);
  config.set_max_batch_size(static_cast<std::int32_t>(signature.max_batch_size()));
  for (const bool is_input : {true, false}) {
    for (const TensorDescription& tensor : is_input ? signature.inputs() : signature.outputs()) {
      pb::ConfigResponse::Port& port = is_input ? *config.add_input() : *config.add_output();
      port.set_name(tensor.name);
      port.set_data_type(config_type_of(tensor.dtype));
      port.set_optional(tensor.is_optional);
      for (const std::int64_t extent : config_dims(tensor.shape, signature))
        is_input ? port.add_input_dims(extent) : port.add_output_dims(extent);
      if (!tensor.reshape) continue;
      pb::ConfigResponse::Reshape& reshape = *port.mutable_reshape();
      for (const std::int64_t extent : config_dims(*tensor.reshape, signature))
        reshape.add_shape(extent);
    }
  }
  if (version.takes_sequences()) {
    config.mutable_sequence_batching()->set_max_sequence_idle_microseconds(
        std::chrono::round<std::chrono::microseconds>(version.sequence_timeout()).count());
  }
  return response.SerializeAsString();
}

std::string statistics_message(const std::vector<StatisticsReport>& reports) {
  pb::StatisticsResponse response;
  const auto set = [](pb::StatisticsResponse::Total* field, const VersionStatistics::Total& total) {
    field->set_count(total.count);
    field->set_ns(total.ns);
  };
  for (const StatisticsReport& report : reports) {
    const VersionStatistics& own = report.statistics;
    pb::StatisticsResponse::Model& entry = *response.add_model_stats();
    entry.set_name(report.model);
    entry.set_version(report.version);
    entry.set_last_inference(report.last_inference_ms);
    entry.set_inference_count(own.rows);
    entry.set_execution_count(own.batches);
    pb::StatisticsResponse::Totals& totals = *entry.mutable_inference_stats();
    set(totals.mutable_success(), own.success);
    set(totals.mutable_fail(), own.failure);
    set(totals.mutable_queue(), own.queue);
    set(totals.mutable_compute_input(), {own.success.count, 0});
    set(totals.mutable_compute_infer(), own.compute);
    set(totals.mutable_compute_output(), {own.success.count, 0});
  }
  return response.SerializeAsString();
}

std::string health_status_message(const Service& service, std::string_view name) {
  if (!name.empty() && name != kInferenceService)
    throw Refusal(Status::kNotFound, "there is no service {}", cite(name));
  pb::HealthStatus health;
  health.set_status(service.is_ready && !gpu_fault() ? pb::HealthStatus::SERVING
                                                     : pb::HealthStatus::NOT_SERVING);
  return health.SerializeAsString();
}

// A model here gives one response to a request, so each is the final one.
void mark_as_final(pb::InferResponse& response) {
  pb::Parameter& parameter = *response.add_parameters();
  parameter.set_key("triton_final_response");
  parameter.mutable_value()->set_flag(true);
}

std::string index_message(const std::vector<Repository::Entry>& entries) {
  pb::IndexResponse response;
  for (const Repository::Entry& entry : entries) {
    pb::IndexResponse::Model& model = *response.add_models();
    model.set_name(entry.name);
    model.set_version(entry.version);
    model.set_state(entry.state);
    model.set_reason(entry.reason);
  }
  return response.SerializeAsString();
}

}  // namespace

ModelName read_grpc_request(std::string_view message, protocol::InferRequest& request) {
  const auto read = parsed<pb::InferRequest>(message);
  request.id = read.id();
  for (const pb::Parameter& parameter : read.parameters())
    request.set_parameter(parameter.key(), parameter_from(parameter.value()));
  read_inputs(read, request.inputs);
  for (const pb::InferRequest::Output& output : read.outputs()) {
    for (const pb::Parameter& parameter : output.parameters()) {
      if (parameter.key() == "classification" || parameter.key() == "shared_memory_region")
        throw protocol::unsupported_output(output.name());
    }
    request.outputs.push_back({output.name()});
  }
  return {read.model_name(), read.model_version()};
}

std::string write_grpc_response(const protocol::InferResponse& response, bool on_stream) {
  pb::StreamResponse outer;
  pb::InferResponse& message = *outer.mutable_infer_response();
  message.set_model_name(std::string(response.model));
  message.set_model_version(std::string(response.version));
  message.set_id(std::string(response.id));
  if (on_stream) mark_as_final(message);
  for (const protocol::Outgoing& output : response.outputs) {
    const Tensor& tensor = *output.tensor;
    describe_tensor(output.name, tensor.dtype(), tensor.shape(), *message.add_outputs());
    std::string storage;
    message.add_raw_output_contents(std::string(protocol::wire_bytes(tensor, storage)));
  }
  std::string bytes;
  if (on_stream ? outer.SerializeToString(&bytes) : message.SerializeToString(&bytes)) return bytes;
  throw Refusal(Status::kTooLarge, "the outputs are over gRPC's limit of 2 GiB");
}

std::string write_stream_error(std::string_view id, std::string_view cause) {
  pb::StreamResponse response;
  response.set_error_message(std::string(cause));
  response.mutable_infer_response()->set_id(std::string(id));
  mark_as_final(*response.mutable_infer_response());
  return response.SerializeAsString();
}

std::string answer_grpc_call(Service& service, std::string_view method, std::string_view message) {
  Repository& repository = service.repository;
  const auto report = [&](const auto& write) {
    const auto choice = parsed<pb::ModelChoice>(message);
    const ServedModel& model = repository.find(choice.name());
    return write(model, *model.version(choice.version()));
  };
  if (method == kHealthCheckMethod)
    return health_status_message(service, parsed<pb::ModelChoice>(message).name());
  if (method == "ServerLive") return health_message(!gpu_fault());
  if (method == "ServerReady") return health_message(service.is_ready && !gpu_fault());
  if (method == "ServerMetadata") return server_metadata_message();
  if (method == "ModelMetadata") return report(model_metadata_message);
  if (method == "ModelConfig") return report(config_message);
  if (method == "ModelStatistics") {
    const auto choice = parsed<pb::ModelChoice>(message);
    return statistics_message(statistics_of(repository, choice.name(), choice.version()));
  }
  if (method == "ModelReady") {
    try {
      return report([](const auto&... /*found*/) { return health_message(!gpu_fault()); });
    } catch (const Refusal& refusal) {
      if (refusal.status() != Status::kNotFound) throw;
      return health_message(false);
    }
  }
  if (method == "RepositoryIndex")
    return index_message(repository.index(parsed<pb::IndexRequest>(message).ready()));
  if (method == "RepositoryModelLoad") {
    const auto request = parsed<pb::LoadRequest>(message);
    repository.load(request.model_name(), !request.parameters().empty());
    return "";
  }
  if (method == "RepositoryModelUnload") {
    repository.unload(parsed<pb::LoadRequest>(message).model_name());
    return "";
  }
  throw Refusal(Status::kUnsupported, "there is no call {}", cite(method));
}

}  // namespace rondel::serve
