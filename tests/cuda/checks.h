// The jobs of rondel_gpu_check.
#pragma once

#include <filesystem>

#include "checker.h"

namespace rondel::cuda {

void check_kernels(Checker& checker);
void check_nets(Checker& checker, int count);
// The folder has model.onnx and inputs/NAME.npy.
void check_model(Checker& checker, const std::filesystem::path& folder, bool simulated);
void check_callers(Checker& checker);
void check_streams(Checker& checker);

// These two need the CUDA runtime. The second leaves the process unable to use the GPU.
void check_host_program(Checker& checker);
void check_fault(Checker& checker);

// The simulator gets small shapes, since its times mean nothing. Each timing is printed as a row of
// the shape, the method and the microseconds of a call.
void print_shapes(bool simulated);
void time_device(Checker& checker, bool simulated, const Thresholds& thresholds);
void time_cpu(bool simulated);

}  // namespace rondel::cuda
