#include "cuda/net_code.h"

#include <algorithm>

#include "cuda/translate.h"

namespace rondel::cuda {
namespace {

// cuBLAS does the product alone. The rest is a map in place, which later ones can fuse with.
std::vector<Instruction> product_by_library(Instruction product) {
  product.by_library = true;
  const ProductOp& p = product.op.product;
  const kernels::Unary f = product.op.activation;
  if (!product.op.has_bias && f.kind == kernels::UnaryKind::kIdentity) return {product};

  const Use result = product.uses.back();
  Instruction rest = make_map(Index{p.matrices} * p.rows * p.columns);
  rest.uses.emplace_back(result).operand.is_written = false;
  rest.terms.push_back({Term::Kind::kLoad});
  if (product.op.has_bias) {
    rest.uses.emplace_back(product.uses[2]).operand.walk = {0, 2, {p.columns}, {1, 0}};
    rest.terms.push_back({Term::Kind::kLoad});
    rest.terms.push_back(
        {Term::Kind::kBinary, static_cast<std::uint8_t>(kernels::BinaryKind::kAdd), {0, 1}});
    product.uses.erase(product.uses.begin() + 2);
  }
  const auto latest = [&] { return static_cast<std::uint8_t>(rest.terms.size() - 1); };
  if (f.kind != kernels::UnaryKind::kIdentity) {
    rest.terms.push_back(
        {Term::Kind::kUnary, static_cast<std::uint8_t>(f.kind), {latest()}, f.alpha, f.beta});
  }
  rest.terms.push_back({Term::Kind::kStore, 0, {latest()}});
  rest.uses.push_back(result);
  return {product, rest};
}

}  // namespace

NetCode::NetCode(const ir::StepNet& net, const Setting& setting)
    : body_(net.body),
      setting_(setting),
      flat_(runtime::flatten(net, [&](const ir::Graph& /*body*/, const ir::Node& node) {
        nodes_.push_back(&node);
        return runtime::FlatOp{.label = node.label, .kernel = {}};
      })) {
  for (const ir::Value& value : body_.values) {
    if (!value.constant) continue;
    const Tensor*& longest = constants_[value.constant->bytes().data()];
    if (longest == nullptr || longest->bytes().size() < value.constant->bytes().size())
      longest = &*value.constant;
  }
}

void NetCode::bind(Use& use, const runtime::Place& place) const {
  const runtime::Buffer& buffer = flat_.buffers[place.buffer];
  if (buffer.kind != runtime::Buffer::Kind::kConstant) {
    use.place = place;
    return;
  }
  const Memory& copy =
      setting_.held.emplace_back(setting_.weights.get(*constants_.at(buffer.constant), {}));
  use.address = {copy.get(), place.offset_bytes};
}

const TensorType& NetCode::row_type(int buffer) const {
  const runtime::Buffer& own = flat_.buffers[buffer];
  if (own.kind == runtime::Buffer::Kind::kInput) return body_.type(body_.inputs[own.port]);
  if (own.kind == runtime::Buffer::Kind::kOutput) return body_.type(body_.outputs[own.port]);
  const auto link = std::ranges::find(flat_.links, buffer, &runtime::StateLink::buffer);
  return body_.type(body_.outputs[link->output]);
}

bool NetCode::suits_library(const Instruction& instruction, Index rows,
                            Index steps_at_once) const noexcept {
  return rows * steps_at_once > setting_.thresholds.library_rows &&
         (steps_at_once > 1 || instruction.work() > setting_.thresholds.library_work);
}

std::vector<Instruction> NetCode::cell_by_library(Instruction cell) {
  const CellOp& c = cell.op.cell;
  Use& weights = cell.uses[1 + c.states];
  Use sums{.operand = {.bytes = cell.uses[0].operand.bytes, .is_written = true},
           .place = {static_cast<int>(flat_.buffers.size())}};
  flat_.buffers.push_back({.row_bytes = sums.operand.bytes});
  const Instruction product{
      .op = {.kind = Op::Kind::kProduct,
             .product = {1, c.rows, c.gates * c.width, c.depth, c.width, 0, 0, true, true}},
      .uses = {cell.uses[1], weights, sums},
      .by_library = true};
  weights = sums;
  weights.operand.is_written = false;
  cell.op.kind = Op::Kind::kGates;
  cell.op.items = static_cast<int>(ceil_div(c.rows * c.width, kWarpLanes));
  return {product, cell};
}

std::vector<Instruction> NetCode::instructions(int op, Index steps_at_once) {
  const runtime::FlatOp& own = flat_.ops[op];
  const ir::Node* source = node(op);
  std::vector<Instruction> all =
      source != nullptr
          ? translate(body_, *source, setting_.lanes)
          : std::vector{make_copy({.port = 0}, {.port = 1}, row_type(own.outputs[0].buffer))};
  const Index inputs = std::ssize(own.inputs);
  for (Instruction& instruction : all) {
    for (Use& use : instruction.uses) {
      if (use.packing) {
        const Tensor& matrix = *body_.constant(source->inputs[use.port]);
        use.address = {setting_.held.emplace_back(setting_.weights.get(matrix, use.packing)).get()};
      } else {
        bind(use, use.port < inputs ? own.inputs[use.port] : own.outputs[use.port - inputs]);
      }
    }
  }
  const Instruction& first = all[0];
  if (first.op.kind == Op::Kind::kProduct &&
      suits_library(first, first.op.product.rows, steps_at_once)) {
    return product_by_library(first);
  }
  if (first.op.kind == Op::Kind::kCell && suits_library(first, first.op.cell.rows, steps_at_once))
    return cell_by_library(first);
  return all;
}

}  // namespace rondel::cuda
