#include "remote/boundary.h"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/refusal.h"
#include "rondel/error.h"

namespace rondel::remote {
namespace {

using protocol::cite;

[[noreturn]] void refuse_part(const std::string& cause) {
  throw Error(ErrorCode::kInvalidArgument, "the part cannot run remotely: " + cause);
}

TensorType actual_type(const TensorInfo& info) {
  if (!info.shape) {
    refuse_part(fmt::format("the shape of {} is unknown, since its nodes do not run here",
                            cite(info.name)));
  }
  if (info.dtype == DType::kString) refuse_part(fmt::format("{} holds strings", cite(info.name)));
  TensorType type{info.dtype, {}};
  for (const Dimension& dimension : *info.shape) type.shape.push_back(dimension.extent.value());
  return type;
}

std::optional<Annotation> sharding_of(const std::vector<NodeInfo>& nodes, std::size_t replicas) {
  std::optional<Annotation> found;
  for (const NodeInfo& node : nodes) {
    const Annotation& own = node.annotation;
    if (own.scheme != Scheme::kShard) continue;
    if (found && (found->key != own.key || found->axis != own.axis))
      refuse_part("its nodes are sharded by different keys or axes");
    if (own.count != 0 && static_cast<std::size_t>(own.count) != replicas)
      refuse_part(fmt::format("expected a count of 0 or {}, got {}", replicas, own.count));
    found = own;
  }
  return found;
}

std::optional<int> axis_of_rows(const std::string& name, const TensorType& type, bool is_input,
                                std::int64_t rows, const Annotation& sharding,
                                const RemoteOptions& options) {
  const auto rank = static_cast<int>(type.rank());
  std::optional<int> axis;
  if (const auto given = options.batch_axes.find(name); given != options.batch_axes.end()) {
    axis = given->second;
  } else if (rank > 0) {
    axis = rank == 1 ? 0 : sharding.axis.value_or(-2);
  }
  if (!axis && is_input) return std::nullopt;
  if (axis && *axis < 0) *axis += rank;
  if (axis && *axis >= 0 && *axis < rank && type.shape[*axis] == rows) return axis;
  refuse_part(fmt::format("the key has {} rows, and {} is {}; name its axis in batch_axes", rows,
                          cite(name), to_string(type)));
}

}  // namespace

Boundary::Boundary(const Model& part, const RemoteOptions& options) {
  const std::vector<NodeInfo> nodes = part.nodes();
  const std::vector<TensorInfo> declared = part.get_inputs();
  const std::optional<Annotation> sharding = sharding_of(nodes, options.replicas.size());
  std::int64_t rows = 1;
  bool sends_key = true;
  if (sharding) {
    const std::string& key = sharding->key;
    const NamedTensors constants = part.constants();
    if (const auto fed = std::ranges::find(declared, key, &TensorInfo::name);
        fed != declared.end()) {
      key_operand = fed - declared.begin();
    } else if (constants.contains(key)) {
      constant_key = constants.at(key);
    } else {
      refuse_part(fmt::format("its key {} is computed inside it", cite(key)));
    }
    const TensorType type =
        key_operand ? actual_type(declared[*key_operand]) : type_of(*constant_key);
    if (type.dtype != DType::kInt32 && type.dtype != DType::kInt64)
      refuse_part(fmt::format("expected a key of int32 or int64, got {}", to_string(type)));
    rows = type.elements();
    sends_key = std::ranges::any_of(
        nodes, [&](const NodeInfo& node) { return std::ranges::count(node.inputs, key) > 0; });
  }

  const auto add = [&](std::vector<Crossing>& list, const std::vector<TensorInfo>& infos) {
    const bool is_input = &list == &inputs;
    for (std::size_t i = 0; i < infos.size(); ++i) {
      if (is_input && key_operand == i && !sends_key) continue;
      const std::string& name = infos[i].name;
      const auto renamed = options.names.find(name);
      Crossing& crossing = list.emplace_back(Crossing{
          renamed != options.names.end() ? renamed->second : name, i, actual_type(infos[i])});
      // One key takes everything to one replica.
      if (rows != 1)
        crossing.axis = axis_of_rows(name, crossing.type, is_input, rows, *sharding, options);
    }
  };
  add(inputs, declared);
  add(outputs, part.get_outputs());
}

}  // namespace rondel::remote
