#include "model/placement.h"

#include <algorithm>
#include <fstream>
#include <string_view>

#include "model/backend_cut.h"
#include "model/nodes.h"
#include "model/random_keys.h"
#include "onnx/ops/custom.h"
#include "onnx/ops/op_table.h"
#include "passes/passes.h"

namespace rondel::model {
namespace {

constexpr std::string_view kBlockedLayoutAdvice =
    ". ONNX Runtime laid its weights out for one processor, and the file does not say which. Use "
    "the "
    "file that it was made from, or optimise that at the level ORT_ENABLE_EXTENDED";

void check_device(const std::string& device, const SessionOptions& options,
                  std::vector<std::string> known = {"cpu"}) {
  if (Annotation{.device = options.device}.device_type() == DeviceType::kCuda) {
    known = {"cpu", "cuda"};  // A node may name only the session's own GPU.
    known.push_back(options.device == "cuda" ? "cuda:0" : options.device);
  }
  for (const auto& [name, backend] : options.backends) {
    if (!backend || Annotation{.device = name}.device_type() != DeviceType::kBackend) {
      fail(ErrorCode::kInvalidArgument, "back end {} is null, or has a reserved name", quote(name));
    }
    known.push_back(name);
  }
  if (std::ranges::count(known, device) == 0) {
    fail(ErrorCode::kUnsupported, "expected a device of {}, got {}", quote_all(known),
         quote(device));
  }
}

void bind_operators(ir::Graph& graph, const SessionOptions& options, bool is_outermost) {
  for (ir::Node& node : graph.nodes) {
    if (node.annotation && !node.annotation->device.empty()) {
      try {
        check_device(node.annotation->device, options);
        if (!is_outermost && node.annotation->device_type() != DeviceType::kCpu) {
          fail(ErrorCode::kUnsupported, "a back end takes only nodes of the outermost graph");
        }
      } catch (const Error&) {
        throw current_error(node.label + ": the annotation cannot apply");
      }
    }
    const auto custom = options.operators.find(call_of(node).name);
    if (custom == options.operators.end() || call_of(node).lowering) continue;
    if (node.annotation && node.annotation->scheme != Scheme::kNone) {
      fail(ErrorCode::kInvalidArgument,
           "{}: the annotation cannot apply: a scheme cannot divide a custom operator", node.label);
    }
    edit_call(node).lowering =
        std::make_shared<ops::Lowering>([make = custom->second](ops::OpContext& op) {
          return ops::emit_custom(op, make(ops::describe_site(op)));
        });
  }
}

void write_picture(const ir::Model& model, const std::filesystem::path& folder, const char* name) {
  if (folder.empty()) return;
  if (!(std::ofstream(folder / name) << rondel::Model(model).to_dot() << std::flush)) {
    fail(ErrorCode::kIo, "cannot write {}", quote((folder / name).string()));
  }
}

}  // namespace

void place(ir::Model& model, const SessionOptions& options, const ops::Target& target) {
  check_device(options.device, options, {"cpu", "cuda"});
  rewrite_graphs(model.graph,
                 [&](ir::Graph& graph) { bind_operators(graph, options, &graph == &model.graph); });
  // Folded first, so that a back end finds its weights as constants.
  if (!options.backends.empty()) passes::fold_constants(model.graph, target);
  write_picture(model, options.cut_debug_folder, "before_cut.dot");
  for (const auto& [name, backend] : options.backends)
    cut_for_backend(model.graph, name, backend, options.device == name);
  write_picture(model, options.cut_debug_folder, "after_cut.dot");
  if (const std::set<std::string> missing = ops::missing_operators(model.graph); !missing.empty()) {
    const bool is_blocked = std::ranges::any_of(
        missing, [](const std::string& name) { return name.starts_with("com.microsoft.nchwc."); });
    fail(ErrorCode::kUnsupported, "the model uses operators that rondel lacks: {}{}",
         quote_all(missing), is_blocked ? kBlockedLayoutAdvice : "");
  }
  add_random_key(model, options.seed);
}

}  // namespace rondel::model
