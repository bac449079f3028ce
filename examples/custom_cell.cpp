// A cell of your own in a step net: a leaky integrate-and-fire neuron, behind a built-in product.
#include <rondel/builder.h>
#include <rondel/session.h>

#include <cstdio>

using namespace rondel;

CustomKernel make_neuron(const OperatorSite& site) {
  const float leak = std::get<float>(site.attributes.at("leak"));
  const auto step = [leak](const Operands& io) {
    const auto current = io.input<float>(0);
    const auto charge = io.input<float>(1);
    for (std::size_t i = 0; i < current.size(); ++i) {
      const float level = leak * charge[i] + current[i];
      io.output<float>(0)[i] = level >= 1 ? 1 : 0;      // The spike,
      io.output<float>(1)[i] = level >= 1 ? 0 : level;  // and the charge that is left.
    }
  };
  return {.outputs = {site.inputs[0], site.inputs[1]}, .run = step, .cost_ns = 20};
}

int main() {  // NOLINT(bugprone-exception-escape): an example; the default handler prints the
              // cause.
  GraphBuilder graph;
  const Value x = graph.input({"x"});
  StepNetBuilder net = graph.step_net();
  const State charge = net.state(graph.constant(Tensor::zeros(DType::kFloat32, {2})));
  const Value weights = net.constant(Tensor::copy_of<float>({1, 2}, {0.3F, 0.6F}));
  const Value current = net.op("MatMul", {net.sequence(x), weights});  // Hoisted out of the step.
  const auto fired =
      net.op_with_outputs("Neuron", {current, net.link(charge)}, 2, {{{"leak", 0.9F}}});
  net.update(charge, fired[1]);
  graph.output("spikes", net.collect(fired[0]));

  const Session session(graph.build(), {.operators = {{"Neuron", make_neuron}}});
  const Tensor spikes = session.run({{"x", Tensor::copy_of({12, 1}, std::vector(12, 1.0F))}})[0];
  for (int neuron = 0; neuron < 2; ++neuron) {
    for (int t = 0; t < 12; ++t)
      std::putchar(spikes.values<float>()[2 * t + neuron] > 0 ? '|' : '.');
    std::putchar('\n');
  }
}
