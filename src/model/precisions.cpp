#include "model/precisions.h"

#include <algorithm>
#include <array>
#include <string>

#include "model/nodes.h"

namespace rondel::model {
namespace {

struct StoredField {
  std::string_view prefix;
  std::string Annotation::*field;

  [[nodiscard]] std::string key(std::string_view node_name) const {
    return std::string(prefix).append(node_name);
  }
};

constexpr std::array kStoredFields{
    StoredField{"rondel.precision:", &Annotation::precision},
    StoredField{"rondel.recurrent_precision:", &Annotation::recurrent_precision}};

}  // namespace

void apply_stored_precisions(ir::Model& model) {
  const auto& properties = model.metadata.properties;
  if (std::ranges::none_of(properties,
                           [](const auto& p) { return p.first.starts_with("rondel."); }))
    return;
  rewrite_graphs(model.graph, [&](ir::Graph& graph) {
    for (ir::Node& node : graph.nodes) {
      Annotation annotation;
      for (const StoredField& stored : kStoredFields) {
        const auto found = properties.find(stored.key(call_of(node).node_name));
        if (found != properties.end()) annotation.*stored.field = found->second;
      }
      if (annotation != Annotation{}) annotate_node(graph, node, annotation);
    }
  });
}

void forget_calibration(ir::Model& model) {
  if (model.metadata.properties.erase(kCalibratedErrorKey) == 0) return;
  rewrite_graphs(model.graph, [&](ir::Graph& graph) {
    for (ir::Node& node : graph.nodes) {
      if (!node.annotation) continue;
      Annotation annotation = *node.annotation;
      annotation.precision = annotation.recurrent_precision = "";
      store_precisions(model.metadata, call_of(node).node_name, annotation);
      node.annotation =
          annotation == Annotation{} ? nullptr : std::make_shared<const Annotation>(annotation);
    }
  });
}

void store_precisions(ModelMetadata& metadata, std::string_view node_name,
                      const Annotation& annotation) {
  for (const StoredField& stored : kStoredFields) {
    const std::string& precision = annotation.*stored.field;
    metadata.properties.erase(stored.key(node_name));
    if (!precision.empty()) metadata.properties.emplace(stored.key(node_name), precision);
  }
  const auto is_in_use = [&](const StoredField& stored) {
    const auto first = metadata.properties.lower_bound(stored.key(""));
    return first != metadata.properties.end() && first->first.starts_with(stored.prefix);
  };
  if (std::ranges::none_of(kStoredFields, is_in_use))
    metadata.properties.erase(kCalibratedErrorKey);
}

}  // namespace rondel::model
