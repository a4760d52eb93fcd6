// The public functions of autograd::cuda.
#include "device/gpu/context.hpp"

int autograd::detail::gpu::capability(Device device) {
  int major = 0;
  int minor = 0;
  if (device.is_cpu()) return 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device.index());
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device.index());
  return (10 * major) + minor;
}

namespace autograd::cuda {
namespace {

using detail::gpu::Context;

struct Census {
  int count = 0;
  std::string problem;
};

/// A driver also lists cards that CUDA 13 has no code for. It lists the fastest first.
Census without_old_cards(int count) {
  constexpr int turing = 75;
  while (count > 0 && detail::gpu::capability(Device::cuda(count - 1)) < turing) --count;
  return {count, count > 0 ? "" : "the GPU is older than Turing, which CUDA 13 needs"};
}

Census take_census() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return without_old_cards(count);
  cudaGetLastError();
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return {0, "no NVIDIA driver is installed"};
  if (status == cudaErrorInsufficientDriver) {
    return {0, fmt::format("the NVIDIA driver supports CUDA {}.{}, and this build needs {}", driver / 1000,
                           driver % 1000 / 10, CUDART_VERSION / 1000)};
  }
  return {0, cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status)};
}

const Census& census() {
  static const Census once = take_census();
  return once;
}

}  // namespace

int device_count() { return census().count; }
std::string why_unavailable() { return census().problem; }

std::string get_device_name(Device device) {
  cudaDeviceProp properties{};
  Context::of(device).use(
      [&] { cudnnxx::check(cudaGetDeviceProperties(&properties, device.index()), "asking for the GPU's name"); });
  return properties.name;
}

bool is_bf16_supported(Device device) {
  static_cast<void>(Context::of(device));
  return detail::gpu::capability(device) >= 80;
}

std::int64_t memory_allocated(Device device) { return Context::of(device).blocks().bytes_in_use(); }
std::int64_t memory_reserved(Device device) {
  return memory_allocated(device) + Context::of(device).blocks().bytes_kept();
}

std::int64_t max_memory_allocated(Device device) { return Context::of(device).blocks().peak(); }
void reset_peak_memory_stats(Device device) { Context::of(device).blocks().reset_peak(); }

void empty_cache() {
  for (Context* const context : Context::all()) context->use([&] { context->blocks().release(); });
}

}  // namespace autograd::cuda
