// Loads and launches the kernels that NVRTC builds.
#include <atomic>
#include <future>
#include <map>
#include <thread>

#include "device/calls.hpp"
#include "device/codegen/formula_source.hpp"
#include "device/codegen/runtime_compiler.hpp"
#include "device/gpu/context.hpp"

namespace autograd::detail::gpu {
namespace {

/// A call of the kernels in some source.
struct CompiledCall {
  std::string problem;  ///< The source.
  std::function<void(cudaLibrary_t)> launch;
  std::function<void(cudaLibrary_t)> check = [](cudaLibrary_t) {};  ///< Called when it is loaded.
};

int attribute_of(Device device, cudaDeviceAttr which) {
  int value = 0;
  cx::check(cudaDeviceGetAttribute(&value, which, device.index()), "asking what the GPU has");
  return value;
}

int capability_of(Device device) {
  return (10 * attribute_of(device, cudaDevAttrComputeCapabilityMajor)) +
         attribute_of(device, cudaDevAttrComputeCapabilityMinor);
}

/// Threads that compile some sources, in order.
class Compilation {
 public:
  Compilation(Device device, const std::vector<std::string>& sources) {
    const auto compile = std::bind_front(compile_kernel, kernel_cache_folder(), capability_of(device));
    for (const std::string& source : sources) {
      if (!codes.contains(source)) codes[source] = jobs_.emplace_back(std::bind_front(compile, source)).get_future();
    }
    while (workers_.size() < std::min<std::size_t>(jobs_.size(), std::thread::hardware_concurrency())) {
      workers_.emplace_back([this](const std::stop_token& stop) {
        for (std::size_t job = next_++; job < jobs_.size() && !stop.stop_requested(); job = next_++) jobs_[job]();
      });
    }
  }

  std::map<std::string, std::shared_future<std::string>> codes;

 private:
  std::vector<std::packaged_task<std::string()>> jobs_;
  std::atomic<std::size_t> next_ = 0;
  std::vector<std::jthread> workers_;
};

thread_local const Compilation* ahead = nullptr;

void run_compiled(Device device, const CompiledCall& call) {
  const auto load = [&]() -> Runner<CompiledCall> {
    const std::string code = ahead != nullptr && ahead->codes.contains(call.problem)
                                 ? ahead->codes.at(call.problem).get()
                                 : compile_kernel(kernel_cache_folder(), capability_of(device), call.problem);
    cudaLibrary_t loaded = nullptr;
    cx::check(cudaLibraryLoadData(&loaded, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), "loading a kernel");
    const std::shared_ptr library{Owned<cudaLibrary_t, cudaLibraryUnload>{loaded}};
    call.check(loaded);
    return [library](const CompiledCall& each) { each.launch(library.get()); };
  };
  Context& context = Context::of(device);
  context.use([&] { context.run_planned(call, load); });
}

cudaKernel_t kernel_in(cudaLibrary_t library, const std::string& name) {
  cudaKernel_t kernel = nullptr;
  cx::check(cudaLibraryGetKernel(&kernel, library, name.c_str()),
            fmt::format("finding the extern \"C\" kernel {}", name));
  return kernel;
}

void launch_formula(Device device, const FormulaSource& source, std::vector<void*> arrays, cudaLibrary_t library) {
  Context& context = Context::of(device);
  Tiling tiling = source.tiling;
  cudaKernel_t kernel = kernel_in(library, "formula");
  int each = 0;
  if (tiling.persists) {
    cx::check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, static_cast<int>(tiling.threads()), 0),
              "asking how many blocks fit");
  }
  auto parts =
      static_cast<unsigned>(tiling.parts(std::int64_t{each} * attribute_of(device, cudaDevAttrMultiProcessorCount)));
  void* partials = context.workspace(tiling.leaves_parts ? parts * tiling.results() * source.partial_bytes : 0).data();

  // Each starts with `follow`, so it can be launched while the one before it ends.
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const auto start = [&](cudaKernel_t which, std::int64_t blocks, std::int64_t threads, std::vector<void*> arguments) {
    const cudaLaunchConfig_t config{
        static_cast<unsigned>(blocks),        static_cast<unsigned>(threads), 0, context.stream(), &early,
        capability_of(device) >= 90 ? 1U : 0U};
    cx::check(cudaLaunchKernelExC(&config, which, arguments.data()), "launching a generated kernel");
  };
  void* const addresses = static_cast<void*>(arrays.data());
  start(kernel, tiling.tiles() * parts, tiling.threads(),
        {addresses, &tiling.rows, &tiling.columns, &parts, static_cast<void*>(&partials)});
  if (!tiling.leaves_parts) return;
  start(kernel_in(library, "conclude"), kernels::ceil_div(tiling.results(), FormulaSource::concluded),
        FormulaSource::concluding_threads, {addresses, &parts, static_cast<void*>(&partials)});
}

}  // namespace

template <>
void run_library(Device device, const FormulaCall& call) {
  const FormulaSource source = source_for(call.formula);
  run_compiled(device, {source.text, std::bind_front(launch_formula, device, std::cref(source), call.data)});
}

template <>
void run_library(Device device, const SourceCall& call) {
  const auto launch = [&](cudaLibrary_t library) {
    const auto extents = [](const std::array<unsigned, 3>& given) {
      return dim3{given[0], std::max(given[1], 1U), std::max(given[2], 1U)};
    };
    cx::check(cudaLaunchKernel(kernel_in(library, call.name), extents(call.blocks), extents(call.threads),
                               call.arguments, call.shared_bytes, Context::of(device).stream()),
              "launching the kernel " + call.name);
  };
  const auto check = [&](cudaLibrary_t library) {
    cudaKernel_t kernel = kernel_in(library, call.name);
    std::vector<std::size_t> sizes;
    for (std::size_t offset = 0, size = 0; cudaFuncGetParamInfo(kernel, sizes.size(), &offset, &size) == cudaSuccess;)
      sizes.push_back(size);
    cudaGetLastError();
    require(sizes == call.sizes, call.name, "the kernel takes arguments of {} bytes, but was given some of {}", sizes,
            call.sizes);
  };
  run_compiled(
      device,
      {fmt::format(
           "// {}{}\n#include <prelude>\nusing kernels::Half, kernels::BFloat16, kernels::convert;\n#line 1\n{}",
           call.name, call.sizes, call.source),
       launch, check});
}

void compiling_ahead(Device device, const std::vector<const Formula*>& formulas, const std::function<void()>& body) {
  std::vector<std::string> sources;
  sources.reserve(formulas.size());
  for (const Formula* formula : formulas) sources.push_back(source_for(*formula).text);
  Context& context = Context::of(device);
  context.use([&] {
    std::erase_if(sources, [&](const std::string& source) { return context.has_plan<CompiledCall>(source); });
    const Compilation compilation{device, sources};
    const std::shared_ptr<void> ending{nullptr, [outer = std::exchange(ahead, &compilation)](void*) { ahead = outer; }};
    body();
  });
}

}  // namespace autograd::detail::gpu
