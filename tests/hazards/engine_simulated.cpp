// The engine on two simulated GPUs: this program replaces the calls of CUDA that manage devices and memory. As in CUDA,
// selecting a device or calling anything while it is current opens a context there.
#include <cuda.h>

#include <array>
#include <autograd/creation.hpp>
#include <map>
#include <set>
#include <thread>

#include "device/gpu/context.hpp"
#include "support/test.hpp"

namespace ag = autograd;
using ag::detail::gpu::Context;

namespace {

constexpr std::int64_t gibibyte = 1 << 30;
const ag::Device second = ag::Device::cuda(1);

thread_local int current = 0;
std::set<int> opened;
std::int64_t free_bytes = 8 * gibibyte;
std::map<void*, std::int64_t> blocks;
std::array<char, 1> any_object;

cudaError_t called() {
  opened.insert(current);
  return cudaSuccess;
}

CUresult context_state(CUdevice device, unsigned* /*flags*/, int* active) {
  *active = opened.contains(device) ? 1 : 0;
  return CUDA_SUCCESS;
}

/// All of the GPU's memory but 4 MiB.
ag::Tensor all_that_is_free() { return ag::empty({(free_bytes - (4 << 20)) >> 24 << 24}, {ag::uint8, second}); }

/// A call to a library that has a kernel only if it finds memory to load it in.
struct Query {
  int problem;
  bool* supported;
};

bool is_supported(int problem, int* plans = nullptr) {
  bool supported = false;
  Context& context = Context::of(second);
  context.use([&] {
    context.run_planned(Query{problem, &supported}, [&]() -> ag::detail::gpu::Runner<Query> {
      if (plans != nullptr) ++*plans;
      return [loaded = free_bytes > 100 << 20](const Query& query) { *query.supported = loaded; };
    });
  });
  return supported;
}

}  // namespace

// NOLINTBEGIN(*-identifier-naming, *-named-parameter, *-inconsistent-declaration-parameter-name)
cudaError_t cudaGetDeviceCount(int* count) {
  *count = 2;
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  *value = which == cudaDevAttrComputeCapabilityMajor ? 9 : 0;
  return cudaSuccess;
}
cudaError_t cudaGetDevice(int* device) {
  *device = current;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) {
  current = device;
  return called();
}
cudaError_t cudaGetDriverEntryPointByVersion(const char*, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult*) {
  *function = reinterpret_cast<void*>(context_state);
  return cudaSuccess;
}
cudaError_t cudaMalloc(void** block, std::size_t bytes) {
  static std::uintptr_t address = 0;
  if (std::cmp_greater(bytes, free_bytes)) return cudaErrorMemoryAllocation;
  *block = reinterpret_cast<void*>(address += 256);
  free_bytes -= blocks[*block] = static_cast<std::int64_t>(bytes);
  return called();
}
cudaError_t cudaFree(void* block) {
  free_bytes += blocks.at(block);
  return called();
}
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t*) {
  *free = free_bytes;
  return called();
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = reinterpret_cast<cudaStream_t>(any_object.data());
  return called();
}
cudaError_t cudaStreamQuery(cudaStream_t) { return called(); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return called(); }
cudaError_t cudaMemsetAsync(void*, int, std::size_t, cudaStream_t) { return called(); }
// NOLINTEND(*-identifier-naming, *-named-parameter, *-inconsistent-declaration-parameter-name)

TEST_CASE("using only the second GPU opens no context on the first, and one that is open stays current") {
  ag::Tensor tensor = ag::empty({1000}, {.device = second});
  std::thread{[] { static_cast<void>(ag::empty({2000}, {.device = second})); }}.join();
  std::thread{[] { Context::of(second).blocks().release(); }}.join();
  CHECK(opened == std::set{1});

  cudaSetDevice(0);
  tensor = ag::empty({3000}, {.device = second});
  CHECK(current == 0);
  cudaSetDevice(1);
  opened.erase(0);
}

TEST_CASE("the block cache is freed before planning if it fills the GPU, and only then") {
  static_cast<void>(ag::empty({gibibyte}, {ag::uint8, second}));
  CHECK(is_supported(1));
  CHECK(ag::cuda::memory_reserved(second) >= gibibyte);
  static_cast<void>(all_that_is_free());
  CHECK(is_supported(2));
  CHECK(ag::cuda::memory_reserved(second) == 0);
}

TEST_CASE("a plan that was made with no memory free lasts only until there is some") {
  ag::cuda::empty_cache();
  ag::Tensor held = all_that_is_free();
  int plans = 0;
  CHECK_FALSE(is_supported(3, &plans));
  CHECK_FALSE(is_supported(3, &plans));
  held = {};
  CHECK(is_supported(3, &plans));
  CHECK(is_supported(3, &plans));
  CHECK(plans == 2);
}
