// Loads a model and runs it once, on made-up inputs. That reaches every operator's checks, the
// parser of Einsum's equations among them, and its kernel.
#include "rondel/session.h"
#include "target.h"

namespace {

// Free extents are 0 to 3, and the elements are small.
rondel::NamedTensors made_up_feeds(const rondel::Session& session, std::size_t seed) {
  rondel::NamedTensors feeds;
  for (const rondel::TensorInfo& input : session.get_inputs()) {
    rondel::Shape shape;
    for (const rondel::Dimension& dimension :
         input.shape.value_or(std::vector<rondel::Dimension>(1)))
      shape.push_back(dimension.extent.value_or(seed % 4));
    if (rondel::byte_size(input.dtype, shape) > 1 << 16) return {};
    rondel::Tensor& tensor = feeds[input.name] = rondel::Tensor::zeros(input.dtype, shape);
    const std::size_t size = size_of(input.dtype);
    for (std::size_t at = 0; at < tensor.bytes().size(); at += size) {
      tensor.mutable_bytes()[at] = static_cast<std::byte>(++seed % 3);
      if (kind_of(input.dtype) == 'f')
        tensor.mutable_bytes()[at + size - 1] = static_cast<std::byte>(seed % 2 == 0 ? 0x3F : 0xBE);
    }
  }
  return feeds;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // The usual limits allow minutes of honest work.
  const rondel::SessionOptions options{.threads = 1,
                                       .limits = {.max_nodes = 2000,
                                                  .max_tensor_bytes = 1 << 16,
                                                  .max_memory_bytes = 1 << 24,
                                                  .max_loop_passes = 100}};
  try {
    const rondel::Session session(std::as_bytes(std::span(data, size)), options);
    (void)session.run(made_up_feeds(session, size));
  } catch (const rondel::Error& error) {
    if (error.code() == rondel::ErrorCode::kOperatorFailed)
      throw;  // It stands for another exception.
  }
  return 0;
}
