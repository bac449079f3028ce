// Checks and times cudnnRNNForward with each of its algorithms, both called directly and replayed
// as a graph, on the shapes that `rondel_gpu_check shapes` lists on standard input.
#include <cudnn.h>
#include <fmt/core.h>

#include <utility>

#include "gpu_queue.h"
#include "stack.h"
#include "timing.h"

namespace rondel::gpu_bench {
namespace {

constexpr std::pair<cudnnRNNAlgo_t, const char*> kAlgorithms[] = {
    {CUDNN_RNN_ALGO_STANDARD, "standard"},
    {CUDNN_RNN_ALGO_PERSIST_STATIC, "persist_static"},
    {CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H, "persist_static_small_h"},
    {CUDNN_RNN_ALGO_PERSIST_DYNAMIC, "persist_dynamic"}};

void expect_cudnn(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string message = fmt::format("{} failed with {}", call, cudnnGetErrorString(status));
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) throw Unsupported(message);
  throw std::runtime_error(message);
}
#define RONDEL_CUDNN(function, ...) expect_cudnn(function(__VA_ARGS__), #function)

template <class Object>
std::shared_ptr<Object> create_object(cudnnStatus_t (*create)(Object**),
                                      cudnnStatus_t (*destroy)(Object*)) {
  Object* object = nullptr;
  expect_cudnn(create(&object), "creating a handle or a descriptor");
  return {object, destroy};
}

auto create_tensor_descriptor() {
  return create_object(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
}

class CudnnStack {
 public:
  CudnnStack(const Stack& stack, cudnnRNNAlgo_t algorithm) {
    const StackShape& s = stack.shape;
    RONDEL_CUDNN(cudnnSetStream, handle_.get(), queue_.stream());
    RONDEL_CUDNN(cudnnSetDropoutDescriptor, dropout_.get(), handle_.get(), 0, nullptr, 0, 0);
    // FMA_MATH keeps TF32 off, as it is for the others. The persistent algorithms take no padding.
    RONDEL_CUDNN(cudnnSetRNNDescriptor_v8, rnn_.get(), algorithm,
                 s.gates() == 4 ? CUDNN_LSTM : CUDNN_GRU, CUDNN_RNN_DOUBLE_BIAS,
                 s.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
                 CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_FMA_MATH, s.features, s.hidden, s.hidden,
                 s.layers, dropout_.get(), CUDNN_RNN_PADDED_IO_DISABLED);
    if (algorithm == CUDNN_RNN_ALGO_PERSIST_DYNAMIC)
      RONDEL_CUDNN(cudnnBuildRNNDynamic, handle_.get(), rnn_.get(), s.batch);

    const std::vector<int> lengths(s.batch, s.steps);
    lengths_ = queue_.upload(std::as_bytes(std::span(lengths)));
    const auto sequence = [&](int width) {
      auto data = create_object(cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor);
      RONDEL_CUDNN(cudnnSetRNNDataDescriptor, data.get(), CUDNN_DATA_FLOAT,
                   CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, s.steps, s.batch, width, lengths.data(),
                   nullptr);
      return Sequence{data, queue_.allocate(sizeof(float) * s.steps * s.batch * width)};
    };
    input_ = sequence(s.features);
    output_ = sequence(s.output_width());
    const int extents[] = {s.layers * s.directions, s.batch, s.hidden};
    const int strides[] = {s.batch * s.hidden, s.hidden, 1};
    RONDEL_CUDNN(cudnnSetTensorNdDescriptor, state_.get(), CUDNN_DATA_FLOAT, 3, extents, strides);

    std::size_t reserve_bytes = 0;
    RONDEL_CUDNN(cudnnGetRNNTempSpaceSizes, handle_.get(), rnn_.get(), CUDNN_FWD_MODE_INFERENCE,
                 input_.descriptor.get(), &workspace_bytes_, &reserve_bytes);
    workspace_ = queue_.allocate(workspace_bytes_);
    set_weights(stack);
  }

  void run(std::span<const float> input, std::span<float> output) {
    const Transfers transfers{std::as_bytes(input), input_.memory.get(), output_.memory.get(),
                              std::as_writable_bytes(output)};
    queue_.round_trip(transfers, [&] {
      graph_ ? expect_success(cudaGraphLaunch(graph_.get(), queue_.stream()), "cudaGraphLaunch")
             : expect_cudnn(forward(), "cudnnRNNForward");
    });
  }

  // From now on, run() replays a graph.
  void capture() {
    expect_success(cudaStreamBeginCapture(queue_.stream(), cudaStreamCaptureModeRelaxed),
                   "cudaStreamBeginCapture");
    const cudnnStatus_t status = forward();
    cudaGraph_t graph = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(queue_.stream(), &graph);
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    (void)cudaGetLastError();
    if (status != CUDNN_STATUS_SUCCESS || ended != cudaSuccess)
      throw Unsupported("it cannot be captured");
    cudaGraphExec_t made = nullptr;
    expect_success(cudaGraphInstantiateWithFlags(&made, graph, 0), "cudaGraphInstantiate");
    graph_.reset(made, cudaGraphExecDestroy);
  }

 private:
  struct Sequence {
    std::shared_ptr<cudnnRNNDataStruct> descriptor;
    DeviceMemory memory;
  };

  // cuDNN numbers the gates of the input's matrices first, and then those of the recurrent ones.
  void set_weights(const Stack& stack) {
    RONDEL_CUDNN(cudnnGetRNNWeightSpaceSize, handle_.get(), rnn_.get(), &weight_bytes_);
    weights_ = queue_.upload(std::vector<std::byte>(weight_bytes_));
    const auto matrix_shape = create_tensor_descriptor();
    const auto bias_shape = create_tensor_descriptor();
    const int gates = stack.shape.gates();
    for (int layer = 0; layer < std::ssize(stack.layers); ++layer) {
      for (int id = 0; id < 2 * gates; ++id) {
        void* matrix = nullptr;
        void* bias = nullptr;
        RONDEL_CUDNN(cudnnGetRNNWeightParams, handle_.get(), rnn_.get(), layer, weight_bytes_,
                     weights_.get(), id, matrix_shape.get(), &matrix, bias_shape.get(), &bias);
        const auto of_gate = [&](std::span<const float> all) {
          return std::as_bytes(all.subspan(id % gates * (all.size() / gates), all.size() / gates));
        };
        const Affine& affine =
            id < gates ? stack.layers[layer].input : stack.layers[layer].recurrent;
        queue_.write(matrix, of_gate(affine.matrix));
        queue_.write(bias, of_gate(affine.bias));
      }
    }
  }

  cudnnStatus_t forward() {
    return cudnnRNNForward(handle_.get(), rnn_.get(), CUDNN_FWD_MODE_INFERENCE,
                           reinterpret_cast<const std::int32_t*>(lengths_.get()),
                           input_.descriptor.get(), input_.memory.get(), output_.descriptor.get(),
                           output_.memory.get(), state_.get(), nullptr, nullptr, state_.get(),
                           nullptr, nullptr, weight_bytes_, weights_.get(), workspace_bytes_,
                           workspace_.get(), 0, nullptr);
  }

  GpuQueue queue_;
  std::shared_ptr<cudnnContext> handle_ = create_object(cudnnCreate, cudnnDestroy);
  std::shared_ptr<cudnnDropoutStruct> dropout_ =
      create_object(cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor);
  std::shared_ptr<cudnnRNNStruct> rnn_ =
      create_object(cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor);
  std::shared_ptr<cudnnTensorStruct> state_ = create_tensor_descriptor();
  Sequence input_;
  Sequence output_;
  DeviceMemory lengths_;
  DeviceMemory weights_;
  DeviceMemory workspace_;
  std::size_t weight_bytes_ = 0;
  std::size_t workspace_bytes_ = 0;
  std::shared_ptr<CUgraphExec_st> graph_;
};

void time_algorithms(const StackShape& shape) {
  const Stack stack(shape);
  std::vector<float> output(stack.output_floats());
  bool is_well = true;
  for (const auto& algorithm : kAlgorithms) {
    const std::string method = fmt::format("cudnn {}", algorithm.second);
    is_well &= attempt(shape.name + ", " + method, [&] {
      CudnnStack cudnn(stack, algorithm.first);
      for (const bool is_graph : {false, true}) {
        if (is_graph) cudnn.capture();
        stack.check([&](std::span<const float> x, std::span<float> y) { cudnn.run(x, y); });
        print_median_time(shape.name, is_graph ? method + " graph" : method, kTimingPeriod,
                          [&] { cudnn.run(stack.sample_input(), output); });
      }
    });
  }
  if (!is_well) throw std::runtime_error("not every algorithm that took it was timed");
}

}  // namespace
}  // namespace rondel::gpu_bench

int main() {
  try {
    fmt::print(stderr, "cuDNN {}\n", cudnnGetVersion());
    return rondel::gpu_bench::for_each_listed_shape(rondel::gpu_bench::time_algorithms);
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "cudnn_bench: %s\n", error.what());
    return 1;
  }
}
