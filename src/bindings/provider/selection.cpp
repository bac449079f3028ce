#include "selection.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace rondel::provider {
namespace {

// ONNX Runtime keeps images in a blocked layout, which beats rondel's convolution once a layer has
// this many weights. rondel/onnxruntime/_routing.py has the same rule for whole models.
constexpr std::size_t kWideConvolutionWeights = 32'768;

// Whether `holds` for one of the nodes, or for a node at any depth inside one.
template <class Predicate>
bool any_node(const Nodes& nodes, const Predicate& holds) {
  for (const Ort::ConstNode& node : nodes) {
    if (holds(node)) return true;
    for (const Ort::AttrNameSubgraph& body : node.GetSubgraphs()) {
      if (any_node(body.sub_graph.GetNodes(), holds)) return true;
    }
  }
  return false;
}

bool is_recurrence(const Ort::ConstNode& node) {
  constexpr std::array<std::string_view, 6> kTypes{"LSTM", "GRU",  "RNN",
                                                   "Scan", "Loop", "DynamicQuantizeLSTM"};
  return std::ranges::count(kTypes, node.GetOperatorType()) > 0;
}

// rondel would draw other numbers than ONNX Runtime does from the same seed.
bool is_random(const Ort::ConstNode& node) {
  const std::string type = node.GetOperatorType();
  return type.starts_with("Random") || type == "Multinomial" || type == "Bernoulli";
}

// With -1 for a free extent. It is empty if the rank is unknown, as it is for a scalar.
Shape shape_of(const Ort::ConstValueInfo& value) {
  const Ort::ConstTensorTypeAndShapeInfo type = tensor_type_of(value);
  return type == nullptr ? Shape{} : type.GetShape();
}

// A model whose cells are written out is a recurrence too: it gives back a state for its next
// call. A state's shape is fixed but for the batch, which tells it from a transformer's cache.
bool carries_state(const Ort::ConstGraph& graph) {
  const std::vector<Ort::ConstValueInfo> inputs = graph.GetInputs();
  const std::vector<Ort::ConstValueInfo> outputs = graph.GetOutputs();
  if (inputs.size() < 2 || outputs.size() < 2) return false;
  std::set<Shape> given_back;
  for (const Ort::ConstValueInfo& output : outputs) given_back.insert(shape_of(output));
  return std::ranges::any_of(inputs, [&](const Ort::ConstValueInfo& input) {
    const Shape shape = shape_of(input);
    return shape.size() > 1 && std::ranges::count(shape, -1) < 2 && given_back.contains(shape);
  });
}

bool has_only_tensors(const Ort::ConstNode& node) {
  const auto is_tensor = [](const auto& value) { return tensor_type_of(value) != nullptr; };
  return std::ranges::all_of(values_read_by(node), is_tensor) &&
         std::ranges::all_of(values_written_by(node), is_tensor);
}

bool is_image_convolution(const Ort::ConstNode& node) {
  return node.GetOperatorType() == "Conv" && shape_of(node.GetInputs().at(1)).size() == 4;
}

bool is_wide_convolution(const Ort::ConstNode& node) {
  if (!is_image_convolution(node)) return false;
  const Ort::ConstValueInfo weights = node.GetInputs().at(1);
  return weights.IsConstantInitializer() &&
         tensor_type_of(weights).GetElementCount() >= kWideConvolutionWeights;
}

class Selector {
 public:
  Selector(const Ort::ConstGraph& graph, bool may_capture, const Ort::Logger& logger)
      : graph_(graph), nodes_(graph.GetNodes()), may_capture_(may_capture), logger_(logger) {}

  std::vector<Claim> select() {
    const bool is_body = graph_.GetParentNode() != nullptr;
    const bool is_cell = !is_body && carries_state(graph_);
    if (!is_cell && !any_node(nodes_, is_recurrence)) return {};
    link();
    mark_unwanted();
    // Bodies are offered before the nodes that own them, and claiming both is an error. So a body
    // is divided only if it has a node that keeps its owner from rondel.
    bool goes_with_owner = is_body && may_capture_;
    if (std::ranges::count(is_left_, true) > 0) {
      goes_with_owner = false;
    } else if (std::optional<Part> whole = try_load(nodes_)) {
      if (goes_with_owner) return {};
      return {{nodes_, std::move(*whole)}};
    }
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (is_left_[i] || try_load({nodes_[i]})) continue;
      is_left_[i] = true;
      // A sequence cannot cross the edge of a part, but rondel can run it inside the owner.
      goes_with_owner = goes_with_owner && !has_only_tensors(nodes_[i]);
    }
    if (goes_with_owner) return {};
    std::vector<Claim> claims;
    for (const auto& [stage, group] : groups_around_recurrences()) {
      if (std::optional<Part> part = try_load(group)) claims.push_back({group, std::move(*part)});
    }
    return claims;
  }

 private:
  void link() {
    std::map<std::string, std::size_t> writers;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      std::vector<std::size_t>& producers = producers_.emplace_back();
      for (const Ort::ConstValueInfo& input : values_read_by(nodes_[i])) {
        if (const auto writer = writers.find(input.GetName()); writer != writers.end())
          producers.push_back(writer->second);
      }
      for (const Ort::ConstValueInfo& output : values_written_by(nodes_[i]))
        writers[output.GetName()] = i;
    }
  }

  // Marks what is left to ONNX Runtime whether or not rondel could run it.
  void mark_unwanted() {
    const auto is_taken = [](const Ort::ConstNode& node) { return !node.GetEpName().empty(); };
    const bool leaves_images = any_node(nodes_, is_wide_convolution);
    std::vector<bool> makes_image(nodes_.size());
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      const Ort::ConstNode node = nodes_[i];
      // What follows a convolution stays with it while the result is an image, so that ONNX
      // Runtime can fuse the two and keep its layout.
      const bool continues_image = !producers_[i].empty() && makes_image[producers_[i].front()] &&
                                   shape_of(values_written_by(node).at(0)).size() == 4;
      makes_image[i] = leaves_images && (continues_image || any_node({node}, is_image_convolution));
      is_left_.push_back(makes_image[i] || any_node({node}, is_taken) ||
                         any_node({node}, is_random) ||
                         (!may_capture_ && !node.GetImplicitInputs().empty()));
    }
  }

  // A node's stage counts the times that a path to it passes from rondel to ONNX Runtime, so the
  // nodes of one stage can run as a unit. Of those, rondel takes the ones that are connected to a
  // recurrence.
  std::map<int, Nodes> groups_around_recurrences() const {
    std::vector<int> stages(nodes_.size());
    std::vector<std::size_t> parents(nodes_.size());
    std::iota(parents.begin(), parents.end(), 0);
    const auto component_of = [&](std::size_t i) {
      while (parents[i] != i) i = parents[i] = parents[parents[i]];
      return i;
    };
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      for (const std::size_t producer : producers_[i])
        stages[i] = std::max(stages[i], stages[producer] + int{is_left_[i] && !is_left_[producer]});
      for (const std::size_t producer : producers_[i]) {
        if (!is_left_[i] && !is_left_[producer] && stages[producer] == stages[i])
          parents[component_of(producer)] = component_of(i);
      }
    }
    std::set<std::size_t> recurrent;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (!is_left_[i] && any_node({nodes_[i]}, is_recurrence)) recurrent.insert(component_of(i));
    }
    std::map<int, Nodes> groups;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (recurrent.contains(component_of(i))) groups[stages[i]].push_back(nodes_[i]);
    }
    return groups;
  }

  // A failure in Compile() would fail the user's session, so every claim is loaded before it is
  // made.
  std::optional<Part> try_load(const Nodes& nodes) const {
    try {
      return load_part(graph_, nodes);
    } catch (const std::exception& refusal) {
      log(logger_, ORT_LOGGING_LEVEL_INFO,
          "rondel declines " + std::to_string(nodes.size()) + " node(s): " + refusal.what());
      return std::nullopt;
    }
  }

  Ort::ConstGraph graph_;
  Nodes nodes_;
  bool may_capture_;
  const Ort::Logger& logger_;
  std::vector<std::vector<std::size_t>> producers_;  // For each node, in the order of its inputs.
  std::vector<bool> is_left_;                        // For each node: ONNX Runtime runs it.
};

}  // namespace

std::vector<Claim> select_claims(const Ort::ConstGraph& graph, bool may_capture,
                                 const Ort::Logger& logger) {
  return Selector(graph, may_capture, logger).select();
}

}  // namespace rondel::provider
