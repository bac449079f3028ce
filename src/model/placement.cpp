#include "model/placement.h"

#include <fstream>

#include "model/backend_cut.h"
#include "model/nodes.h"
#include "onnx/ops/custom.h"
#include "onnx/ops/op_table.h"
#include "passes/passes.h"

namespace rondel::model {
namespace {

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
    fail(ErrorCode::kUnsupported, "the model uses operators that rondel lacks: {}",
         quote_all(missing));
  }
}

}  // namespace rondel::model
