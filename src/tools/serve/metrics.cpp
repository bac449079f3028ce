#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tools/serve/reports.h"

namespace rondel::serve {
namespace {

template <class Statistics>
struct Metric {
  const char* name;
  const char* type;
  const char* help;
  double (*value)(const Statistics&);
};

template <auto kField, class Statistics>
double field_of(const Statistics& statistics) {
  return static_cast<double>(statistics.*kField);
}

template <auto kTotal>
double count_of(const VersionStatistics& statistics) {
  return static_cast<double>((statistics.*kTotal).count);
}

template <auto kTotal>
double microseconds_of(const VersionStatistics& statistics) {
  const std::uint64_t whole = (statistics.*kTotal).ns / 1000;
  return static_cast<double>(whole);
}

template <auto kTotal>
double seconds_of(const VersionStatistics& statistics) {
  return static_cast<double>((statistics.*kTotal).ns) / 1e9;
}

template <double (*kValue)(const VersionStatistics&)>
double over_versions(const ModelStatistics& statistics) {
  double sum = 0;
  for (const auto& version : statistics.versions) sum += kValue(version.second);
  return sum;
}

using Version = VersionStatistics;

constexpr std::array<Metric<ModelStatistics>, 9> kModelMetrics{{
    {"rondel_requests_failed_total", "counter", "Inference requests that the model refused.",
     over_versions<count_of<&Version::failure>>},
    {"rondel_queue_seconds_total", "counter", "Time that answered requests spent waiting.",
     over_versions<seconds_of<&Version::queue>>},
    {"rondel_overloads_total", "counter", "Requests refused because the queue was full.",
     over_versions<field_of<&Version::rejections>>},
    {"rondel_batches_total", "counter", "Calls of the model.",
     over_versions<field_of<&Version::batches>>},
    {"rondel_repeated_chunks_total", "counter", "Chunks answered again without being applied.",
     field_of<&ModelStatistics::repeats>},
    {"rondel_sequences_expired_total", "counter", "Sequences dropped for being idle.",
     field_of<&ModelStatistics::expired>},
    {"rondel_store_failures_total", "counter", "Batches refused because the state store failed.",
     field_of<&ModelStatistics::store_failures>},
    {"rondel_queued_requests", "gauge", "Requests accepted and not yet answered.",
     field_of<&ModelStatistics::queued>},
    {"rondel_open_sequences", "gauge", "Sequences started, and neither ended nor expired.",
     [](const ModelStatistics& s) {
       return static_cast<double>(s.open_sequences + s.open_sockets);
     }},
}};

// The names, labels and units are Triton's, so that its dashboards work.
constexpr std::array<Metric<Version>, 8> kTritonMetrics{{
    {"nv_inference_request_success", "counter", "Requests that were answered.",
     count_of<&Version::success>},
    {"nv_inference_count", "counter", "Rows of the requests that were answered.",
     field_of<&Version::rows>},
    {"nv_inference_exec_count", "counter", "Calls of the model.", field_of<&Version::batches>},
    {"nv_inference_request_duration_us", "counter", "Time from arrival to answer.",
     microseconds_of<&Version::success>},
    {"nv_inference_queue_duration_us", "counter", "Time spent waiting.",
     microseconds_of<&Version::queue>},
    {"nv_inference_compute_infer_duration_us", "counter", "Time spent in batches.",
     microseconds_of<&Version::compute>},
    {"nv_inference_compute_input_duration_us", "counter", "Zero: batches include their inputs.",
     [](const Version& /*statistics*/) { return 0.0; }},
    {"nv_inference_compute_output_duration_us", "counter", "Zero: batches include their outputs.",
     [](const Version& /*statistics*/) { return 0.0; }},
}};

std::string heading(const char* name, const char* type, const char* help) {
  return fmt::format("# HELP {0} {2}\n# TYPE {0} {1}\n", name, type, help);
}

std::string label_of(const ServedModel& model) {
  std::string label = "model=\"";
  for (const char c : model.name()) {
    if (c == '"' || c == '\\' || c == '\n') label += '\\';
    label += c == '\n' ? 'n' : c;
  }
  return label + '"';
}

std::string histogram_of(const std::string& label, const ModelStatistics& statistics) {
  std::string text;
  std::uint64_t so_far = 0;
  for (std::size_t i = 0; i < statistics.buckets.size(); ++i) {
    const auto& bounds = ModelStatistics::kBucketSeconds;
    so_far += statistics.buckets[i];
    text += fmt::format("rondel_request_seconds_bucket{{{},le=\"{}\"}} {}\n", label,
                        i < bounds.size() ? fmt::format("{}", bounds[i]) : "+Inf", so_far);
  }
  return text +
         fmt::format(
             "rondel_request_seconds_sum{{{0}}} {1}\nrondel_request_seconds_count{{{0}}} {2}\n",
             label, over_versions<seconds_of<&Version::success>>(statistics), so_far);
}

using LabelledModels = std::vector<std::pair<std::string, ModelStatistics>>;

std::string triton_metrics(const LabelledModels& models) {
  std::vector<std::pair<std::string, const Version*>> versions;
  for (const auto& [label, statistics] : models) {
    for (const auto& [number, own] : statistics.versions)
      versions.emplace_back(fmt::format("{},version=\"{}\"", label, number), &own);
  }
  std::string text;
  for (const Metric<Version>& metric : kTritonMetrics) {
    text += heading(metric.name, metric.type, metric.help);
    for (const auto& [label, own] : versions)
      text += fmt::format("{}{{{}}} {}\n", metric.name, label, metric.value(*own));
  }
  constexpr const char* kFailure = "nv_inference_request_failure";
  text += heading(kFailure, "counter", "Requests that were refused.");
  for (const auto& [label, own] : versions) {
    // A rejection is counted just before its failure is.
    const std::uint64_t rejected = std::min(own->rejections, own->failure.count);
    text += fmt::format("{0}{{{1},reason=\"REJECTED\"}} {2}\n{0}{{{1},reason=\"OTHER\"}} {3}\n",
                        kFailure, label, rejected, own->failure.count - rejected);
  }
  return text;
}

}  // namespace

std::string metrics_text(const Service& service) {
  LabelledModels models;
  for (const ServedModel* model : service.repository.models()) {
    ModelStatistics& own = models.emplace_back(label_of(*model), model->statistics()).second;
    for (const VersionPtr& version : model->versions().active())
      own.versions.try_emplace(version->number());
  }

  std::string text =
      heading("rondel_request_seconds", "histogram", "From a request's arrival to its answer.");
  for (const auto& [label, statistics] : models) text += histogram_of(label, statistics);
  for (const Metric<ModelStatistics>& metric : kModelMetrics) {
    text += heading(metric.name, metric.type, metric.help);
    for (const auto& [label, statistics] : models)
      text += fmt::format("{}{{{}}} {}\n", metric.name, label, metric.value(statistics));
  }
  text +=
      heading("rondel_refusals_total", "counter", "Requests of any kind refused, by HTTP status.");
  for (std::size_t status = 0; status < service.refusals.size(); ++status) {
    if (const std::uint64_t count = service.refusals[status]; count > 0)
      text += fmt::format("rondel_refusals_total{{status=\"{}\"}} {}\n", status, count);
  }
  text += heading("rondel_http_connections", "gauge", "Open HTTP connections.");
  text += fmt::format("rondel_http_connections {}\n", service.http_connections.load());
  text += heading("rondel_grpc_calls", "gauge", "Open gRPC calls and streams.");
  text += fmt::format("rondel_grpc_calls {}\n", service.grpc_calls.load());
  return text + triton_metrics(models);
}

}  // namespace rondel::serve
