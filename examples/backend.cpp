// Plugs in a back end. It stands for an accelerator behind a driver thread: it takes a model's
// products and softmaxes, and completes asynchronously. A second session plays the hardware.
//
//   backend examples/demo/morse.onnx [FOLDER FOR PICTURES]
#include <rondel/session.h>

#include <algorithm>
#include <cstdio>
#include <utility>
// Boost 1.74's Asio needs <utility> first.
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace {

class Accelerator final : public rondel::Backend {
 public:
  bool supports(const rondel::NodeInfo& node) const override {
    return node.type == "MatMul" || node.type == "Add" || node.type == "Softmax";
  }

  rondel::CustomKernel convert(const rondel::Model& part) const override {
    std::printf("the accelerator takes");
    for (const rondel::NodeInfo& node : part.nodes()) std::printf(" %s", node.type.c_str());
    std::printf("\n");
    const rondel::Session hardware(part, {.threads = 1});
    return {.start = [this, hardware](const rondel::Operands& io, const rondel::Completion& done) {
      boost::asio::post(driver_, [=] {
        try {
          execute(hardware, io);
          done(nullptr);
        } catch (...) {
          done(std::current_exception());
        }
      });
    }};
  }

 private:
  static void execute(const rondel::Session& hardware, const rondel::Operands& io) {
    rondel::NamedTensors feeds;
    for (std::size_t i = 0; const rondel::Tensor& input : io.inputs())
      feeds[hardware.get_inputs()[i++].name] = input;
    std::vector<rondel::Tensor> outputs = io.outputs();
    for (std::size_t i = 0; const rondel::Tensor& result : hardware.run(feeds)) {
      std::ranges::copy(result.bytes(), outputs[i++].mutable_bytes().begin());
    }
  }

  mutable boost::asio::thread_pool driver_{1};
};

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw std::runtime_error("usage: backend morse.onnx [FOLDER]");
    const rondel::Session session(argv[1], {.device = "npu",
                                            .backends = {{"npu", std::make_shared<Accelerator>()}},
                                            .cut_debug_folder = argc > 2 ? argv[2] : ""});
    const rondel::NamedTensors feeds{
        {"signal", rondel::Tensor::zeros(rondel::DType::kFloat32, {50, 1, 1})}};
    const bool same = std::ranges::equal(session.run(feeds)[0].bytes(),
                                         rondel::Session(argv[1]).run(feeds)[0].bytes());
    std::printf("its results %s the CPU's\n", same ? "equal" : "differ from");
    return same ? 0 : 1;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "backend: %s\n", error.what());
    return 1;
  }
}
