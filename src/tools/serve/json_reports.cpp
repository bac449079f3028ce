#include <fmt/format.h>

#include "protocol/http_body.h"
#include "tools/serve/reports.h"

namespace rondel::serve {
namespace {

using protocol::json_string;

template <class Items, class Write>
std::string json_list(const Items& items, const Write& write) {
  std::string list;
  for (const auto& item : items) list += (list.empty() ? "" : ",") + write(item);
  return "[" + list + "]";
}

std::string tensor_metadata_json(const TensorDescription& tensor) {
  return fmt::format(R"({{"name":{},"datatype":"{}","shape":[{}]}})", json_string(tensor.name),
                     protocol::datatype_name(tensor.dtype), fmt::join(tensor.shape, ","));
}

std::string tensor_config_json(const TensorDescription& tensor) {
  return fmt::format(R"({{"name":{},"data_type":"TYPE_{}","dims":[{}]}})", json_string(tensor.name),
                     protocol::datatype_name(tensor.dtype), fmt::join(tensor.shape, ","));
}

std::string model_statistics_json(const ModelPtr& model) {
  const Statistics own = model->statistics();
  const auto total = [](const Statistics::Total& t) {
    return fmt::format(R"({{"count":{},"ns":{}}})", t.count, t.ns);
  };
  const std::string untimed = total({own.success.count, 0});
  return fmt::format(
      R"({{"name":{},"version":"{}","last_inference":{},"inference_count":{},"execution_count":{},)"
      R"("inference_stats":{{"success":{},"fail":{},"queue":{},"compute_input":{},)"
      R"("compute_infer":{},"compute_output":{},"cache_hit":{},"cache_miss":{}}},"batch_stats":[]}})",
      json_string(model->name()), model->version(), last_inference_ms(own), own.success.count,
      own.batches, total(own.success), total(own.failure), total(own.queue), untimed,
      total(own.compute), untimed, total({}), total({}));
}

}  // namespace

std::string server_metadata_json() {
  return fmt::format(R"({{"name":"{}","version":"{}","extensions":{}}})", kServerName, version(),
                     json_list(kExtensions, json_string));
}

std::string model_metadata_json(const ServedModel& model) {
  return fmt::format(R"({{"name":{},"versions":["{}"],"platform":"{}","inputs":{},"outputs":{}}})",
                     json_string(model.name()), model.version(), kPlatform,
                     json_list(model.inputs(), tensor_metadata_json),
                     json_list(model.outputs(), tensor_metadata_json));
}

std::string model_config_json(const ServedModel& model, const Options& options) {
  const std::string sequences =
      fmt::format(R"(,"sequence_batching":{{"max_sequence_idle_microseconds":{:.0f}}})",
                  options.sequence_timeout.count() * 1e6);
  return fmt::format(
      R"({{"name":{},"platform":"{}","backend":"{}","max_batch_size":0,"input":{},"output":{}{}}})",
      json_string(model.name()), kPlatform, kServerName,
      json_list(model.inputs(), tensor_config_json), json_list(model.outputs(), tensor_config_json),
      model.takes_sequences() ? sequences : "");
}

std::string statistics_json(const std::vector<ModelPtr>& models) {
  return fmt::format(R"({{"model_stats":{}}})", json_list(models, model_statistics_json));
}

std::string index_json(const std::vector<Repository::Entry>& entries) {
  return json_list(entries, [](const Repository::Entry& entry) {
    return fmt::format(R"({{"name":{},"version":"{}","state":"{}","reason":"{}"}})",
                       json_string(entry.name), entry.version, entry.state(), entry.reason());
  });
}

}  // namespace rondel::serve
