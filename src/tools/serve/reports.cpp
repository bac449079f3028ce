#include "tools/serve/reports.h"

#include "protocol/json_writer.h"

namespace rondel::serve {
namespace {

using protocol::JsonWriter;

template <class WriteMembers>
std::string json_object(const WriteMembers& write_members) {
  std::string text;
  JsonWriter json(text);
  json.object([&] { write_members(json); });
  return text;
}

std::uint64_t last_inference_ms(const VersionStatistics& statistics) {
  if (statistics.success.count == 0) return 0;
  const auto then = std::chrono::system_clock::now() - (Clock::now() - statistics.last_success);
  return std::chrono::duration_cast<std::chrono::milliseconds>(then.time_since_epoch()).count();
}

void write_statistics(JsonWriter& json, const StatisticsReport& report) {
  const VersionStatistics& own = report.statistics;
  const auto write_total = [&](const char* name, const VersionStatistics::Total& total) {
    json.key(name).object([&] { json.member("count", total.count).member("ns", total.ns); });
  };
  json.member("name", report.model).member("version", report.version);
  json.member("last_inference", report.last_inference_ms);
  json.member("inference_count", own.rows).member("execution_count", own.batches);
  json.key("inference_stats").object([&] {
    write_total("success", own.success);
    write_total("fail", own.failure);
    write_total("queue", own.queue);
    write_total("compute_input", {own.success.count, 0});
    write_total("compute_infer", own.compute);
    write_total("compute_output", {own.success.count, 0});
    write_total("cache_hit", {});
    write_total("cache_miss", {});
  });
  json.key("batch_stats").values(Shape{});
}

}  // namespace

std::vector<StatisticsReport> statistics_of(const Repository& repository, std::string_view model,
                                            std::string_view version) {
  std::vector<StatisticsReport> reports;
  for (const ServedModel* own :
       model.empty() ? repository.models() : std::vector{&repository.find(model)}) {
    if (!model.empty()) (void)own->version(version);
    ModelStatistics all = own->statistics();
    for (const VersionPtr& active : own->versions().active()) {
      if (!version.empty() && version != active->number()) continue;
      const VersionStatistics& statistics = all.versions[active->number()];
      reports.push_back({own->name(), active->number(), statistics, last_inference_ms(statistics)});
    }
  }
  return reports;
}

Shape config_dims(const Shape& shape, const Signature& signature) {
  const bool has_batch_axis = signature.max_batch_size() > 0 && !shape.empty();
  return {shape.begin() + (has_batch_axis ? 1 : 0), shape.end()};
}

std::string health_json(std::string_view state, std::string_view model) {
  return json_object([&](JsonWriter& json) {
    if (!model.empty()) json.member("name", model);
    json.member(state, true);
  });
}

std::string server_metadata_json() {
  return json_object([](JsonWriter& json) {
    json.member("name", kServerName).member("version", version());
    json.key("extensions").values(kExtensions);
  });
}

std::string model_metadata_json(const ServedModel& model, const ModelVersion& version) {
  return json_object([&](JsonWriter& json) {
    const auto write_tensor = [&](const TensorDescription& tensor) {
      json.member("name", tensor.name).member("datatype", protocol::datatype_name(tensor.dtype));
      json.key("shape").values(tensor.shape);
    };
    json.member("name", model.name());
    json.key("versions").array(model.versions().active(), [&](const VersionPtr& active) {
      json.value(active->number());
    });
    json.member("platform", kPlatform);
    json.key("inputs").objects(version.signature().inputs(), write_tensor);
    json.key("outputs").objects(version.signature().outputs(), write_tensor);
  });
}

std::string model_config_json(const ServedModel& model, const ModelVersion& version) {
  const Signature& signature = version.signature();
  return json_object([&](JsonWriter& json) {
    const auto write_tensor = [&](const TensorDescription& tensor) {
      json.member("name", tensor.name);
      json.member("data_type", triton::DataType_Name(config_type_of(tensor.dtype)));
      json.key("dims").values(config_dims(tensor.shape, signature));
      if (tensor.is_optional) json.member("optional", true);
      if (!tensor.reshape) return;
      json.key("reshape").object(
          [&] { json.key("shape").values(config_dims(*tensor.reshape, signature)); });
    };
    json.member("name", model.name()).member("platform", kPlatform).member("backend", kServerName);
    json.member("max_batch_size", signature.max_batch_size());
    json.key("input").objects(signature.inputs(), write_tensor);
    json.key("output").objects(signature.outputs(), write_tensor);
    if (!version.takes_sequences()) return;
    json.key("sequence_batching").object([&] {
      json.member(
          "max_sequence_idle_microseconds",
          std::chrono::round<std::chrono::microseconds>(version.sequence_timeout()).count());
    });
  });
}

std::string statistics_json(const std::vector<StatisticsReport>& reports) {
  return json_object([&](JsonWriter& json) {
    json.key("model_stats").objects(reports, [&](const StatisticsReport& report) {
      write_statistics(json, report);
    });
  });
}

std::string index_json(const std::vector<Repository::Entry>& entries) {
  std::string text;
  JsonWriter json(text);
  json.objects(entries, [&](const Repository::Entry& entry) {
    json.member("name", entry.name).member("version", entry.version);
    json.member("state", entry.state).member("reason", entry.reason);
  });
  return text;
}

}  // namespace rondel::serve
