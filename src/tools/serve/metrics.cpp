#include <fmt/core.h>

#include <utility>

#include "tools/serve/reports.h"

namespace rondel::serve {
namespace {

struct ModelMetric {
  const char* name;
  const char* type;
  const char* help;
  double (*value)(const Statistics&);
};

template <auto kField>
double field_of(const Statistics& statistics) {
  return static_cast<double>(statistics.*kField);
}

constexpr std::array<ModelMetric, 9> kModelMetrics{{
    {"requests_failed_total", "counter", "Inference requests that the model refused.",
     [](const Statistics& s) { return static_cast<double>(s.failure.count); }},
    {"queue_seconds_total", "counter", "Time that answered requests spent waiting.",
     [](const Statistics& s) { return static_cast<double>(s.queue.ns) / 1e9; }},
    {"overloads_total", "counter", "Requests refused because the queue was full.",
     field_of<&Statistics::overloads>},
    {"batches_total", "counter", "Calls of the model.", field_of<&Statistics::batches>},
    {"repeated_chunks_total", "counter", "Chunks answered again without being applied.",
     field_of<&Statistics::repeats>},
    {"sequences_expired_total", "counter", "Sequences dropped for being idle.",
     field_of<&Statistics::expired>},
    {"store_failures_total", "counter", "Batches refused because the state store failed.",
     field_of<&Statistics::store_failures>},
    {"queued_requests", "gauge", "Requests accepted and not yet answered.",
     field_of<&Statistics::queued>},
    {"open_sequences", "gauge", "Sequences started, and neither ended nor expired.",
     field_of<&Statistics::open_sequences>},
}};

std::string heading(const char* name, const char* type, const char* help) {
  return fmt::format("# HELP rondel_{0} {2}\n# TYPE rondel_{0} {1}\n", name, type, help);
}

std::string label_of(const ServedModel& model) {
  std::string label = "model=\"";
  for (const char c : model.name()) {
    if (c == '"' || c == '\\' || c == '\n') label += '\\';
    label += c == '\n' ? 'n' : c;
  }
  return label + '"';
}

std::string histogram_of(const std::string& label, const Statistics& statistics) {
  std::string text;
  std::uint64_t so_far = 0;
  for (std::size_t i = 0; i < statistics.buckets.size(); ++i) {
    const auto& bounds = Statistics::kBucketSeconds;
    so_far += statistics.buckets[i];
    text += fmt::format("rondel_request_seconds_bucket{{{},le=\"{}\"}} {}\n", label,
                        i < bounds.size() ? fmt::format("{}", bounds[i]) : "+Inf", so_far);
  }
  return text +
         fmt::format(
             "rondel_request_seconds_sum{{{0}}} {1}\nrondel_request_seconds_count{{{0}}} {2}\n",
             label, static_cast<double>(statistics.success.ns) / 1e9, so_far);
}

}  // namespace

std::string metrics_text(const Service& service) {
  std::vector<std::pair<std::string, Statistics>> models;
  for (const ModelPtr& model : service.repository.loaded())
    models.emplace_back(label_of(*model), model->statistics());

  std::string text =
      heading("request_seconds", "histogram", "From a request's arrival to its answer.");
  for (const auto& [label, statistics] : models) text += histogram_of(label, statistics);
  for (const ModelMetric& metric : kModelMetrics) {
    text += heading(metric.name, metric.type, metric.help);
    for (const auto& [label, statistics] : models)
      text += fmt::format("rondel_{}{{{}}} {}\n", metric.name, label, metric.value(statistics));
  }
  text += heading("refusals_total", "counter", "Requests of any kind refused, by HTTP status.");
  for (std::size_t status = 0; status < service.refusals.size(); ++status) {
    if (const std::uint64_t count = service.refusals[status]; count > 0)
      text += fmt::format("rondel_refusals_total{{status=\"{}\"}} {}\n", status, count);
  }
  text += heading("http_connections", "gauge", "Open HTTP connections.");
  text += fmt::format("rondel_http_connections {}\n", service.http_connections.load());
  text += heading("grpc_calls", "gauge", "Open gRPC calls and streams.");
  return text + fmt::format("rondel_grpc_calls {}\n", service.grpc_calls.load());
}

}  // namespace rondel::serve
