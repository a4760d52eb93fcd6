#include "gpu/context.hpp"
#include "gpu/formula_source.hpp"
#include "gpu/runtime_compiler.hpp"

namespace autograd::detail::gpu {
namespace {

struct GeneratedCall {
  std::string problem;  ///< The source.
  std::uint64_t threads = 0;
  std::vector<void*> arrays{};
};

int capability_of(Device device) {
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    cx::check(cudaDeviceGetAttribute(&value, which, device.index()), "asking for the GPU's compute capability");
    return value;
  };
  return (10 * attribute(cudaDevAttrComputeCapabilityMajor)) + attribute(cudaDevAttrComputeCapabilityMinor);
}

Runner<GeneratedCall> load(Context& context, Device device, const std::string& source) {
  const std::string code = compile_kernel(source, capability_of(device), kernel_cache_folder());
  cudaLibrary_t loaded = nullptr;
  cx::check(cudaLibraryLoadData(&loaded, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            "loading a fused kernel");
  const std::shared_ptr library{Owned<cudaLibrary_t, cudaLibraryUnload>{loaded}};
  cudaKernel_t kernel = nullptr;
  cx::check(cudaLibraryGetKernel(&kernel, loaded, "formula"), "finding a fused kernel");

  return [&context, library, kernel](GeneratedCall call) {
    std::array<void*, 2> arguments{static_cast<void*>(call.arrays.data()), &call.threads};
    const auto blocks =
        static_cast<unsigned>((call.threads + FormulaSource::block_size - 1) / FormulaSource::block_size);
    cx::check(cudaLaunchKernel(kernel, blocks, FormulaSource::block_size, arguments.data(), 0, context.stream()),
              "launching a fused kernel");
  };
}

}  // namespace

template <>
void run_library(Device device, const FormulaCall& call) {
  FormulaSource source = source_for(call);
  GeneratedCall generated{std::move(source.text), source.threads};
  for (const auto* arrays : {&call.inputs, &call.outputs}) {
    for (const FormulaCall::Array& array : *arrays) generated.arrays.push_back(array.data);
  }
  Context& context = Context::of(device);
  context.use([&] { context.run_planned(generated, [&] { return load(context, device, generated.problem); }); });
}

}  // namespace autograd::detail::gpu
