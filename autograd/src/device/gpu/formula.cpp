// Loads and launches the kernels that NVRTC builds.
#include <cuda.h>

#include <algorithm>
#include <bit>

#include "device/calls.hpp"
#include "device/codegen/compilation.hpp"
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

thread_local const Compilation* ahead = nullptr;

void run_compiled(Device device, const CompiledCall& call) {
  const auto load = [&]() -> Runner<CompiledCall> {
    const std::string* const made = ahead != nullptr ? ahead->code_of(call.problem) : nullptr;
    const std::string code =
        made != nullptr ? *made : compile_kernels(kernel_cache_folder(), capability(device), {call.problem})[0];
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

const FormulaSource& source_of(const FormulaCall& call) {
  if (call.source == nullptr) call.source = std::make_shared<const FormulaSource>(source_for(call.formula));
  return *call.source;
}

/// What the copy engine needs to fetch boxes of `box_lines` by 64 from a matrix of a half type.
CUtensorMap map_of(void* data, const MatmulCall::Matrix& matrix, std::int64_t rows, std::int64_t columns,
                   std::int64_t box_lines) {
  static const auto encode = driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  if (matrix.column_major) std::swap(rows, columns);
  const std::array sizes{static_cast<cuuint64_t>(columns), static_cast<cuuint64_t>(rows)};
  const auto pitch = static_cast<cuuint64_t>(2 * matrix.leading);
  const std::array<cuuint32_t, 2> box{64, static_cast<cuuint32_t>(box_lines)};
  const std::array<cuuint32_t, 2> steps{1, 1};
  CUtensorMap map{};
  const CUresult status = encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, data, sizes.data(), &pitch, box.data(),
                                 steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  require<Error>(status == CUDA_SUCCESS, "matmul", "the driver cannot describe a ({}, {}) matrix: error {}", rows,
                 columns, static_cast<int>(status));
  return map;
}

std::vector<std::int64_t> arrays_for(const FormulaSource::Kernel& kernel, const std::vector<void*>& data) {
  std::vector<std::int64_t> arrays(data.size());
  std::ranges::transform(data, arrays.begin(), [](void* address) { return std::bit_cast<std::int64_t>(address); });
  arrays.insert(arrays.end(), kernel.numbers.begin(), kernel.numbers.end());
  arrays.push_back(0);
  return arrays;
}

/// A formula's kernels start with `follow`, so each can be launched while the one before it ends.
void start(Device device, cudaKernel_t kernel, std::int64_t blocks, std::int64_t threads, std::size_t shared_bytes,
           std::vector<void*> arguments) {
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{static_cast<unsigned>(blocks),
                                  static_cast<unsigned>(threads),
                                  shared_bytes,
                                  Context::of(device).stream(),
                                  &early,
                                  capability(device) >= 90 ? 1U : 0U};
  cx::check(cudaLaunchKernelExC(&config, kernel, arguments.data()), "launching a generated kernel");
}

void launch_formula(Device device, const FormulaCall& call, cudaLibrary_t library) {
  Context& context = Context::of(device);
  const FormulaSource& source = source_of(call);
  Tiling tiling = source.tiling;
  std::array<CUtensorMap, 2> maps{};
  if (tiling.multipliers > 0) {
    const Formula::Contraction& product = *call.formula.contracted()->contraction;
    const auto& p = std::get<MatmulCall::Problem>(product.problem);
    void* const* const operands = &call.data[call.data.size() - product.operands.size()];
    maps = {map_of(operands[0], p.a, p.m, p.k, tiling.down * tiling.depth * tiling.turns),
            map_of(operands[1], p.b, p.k, p.n, 64)};
  }
  cudaKernel_t kernel = kernel_in(library, source.formula.name);
  if (tiling.shared_bytes > 0) {
    cx::check(cudaKernelSetAttributeForDevice(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                              static_cast<int>(tiling.shared_bytes), device.index()),
              "giving a kernel its shared memory");
  }
  int each = 1;
  if (tiling.persists && tiling.multipliers == 0) {
    cx::check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, static_cast<int>(tiling.block()),
                                                            tiling.shared_bytes),
              "asking how many blocks fit");
  }
  auto parts =
      static_cast<unsigned>(tiling.parts(std::int64_t{each} * attribute_of(device, cudaDevAttrMultiProcessorCount)));
  void* partials =
      context.workspace(tiling.leaves_parts() ? parts * tiling.results() * source.partial_bytes : 0).data();

  start(device, kernel, tiling.tiles() * parts, tiling.block(), tiling.shared_bytes,
        {arrays_for(source.formula, call.data).data(), &tiling.rows, &tiling.columns, &parts,
         static_cast<void*>(&partials), maps.data()});
  if (!tiling.leaves_parts()) return;
  std::vector<void*> data;
  data.reserve(source.concluding_arrays.size());
  for (const std::size_t array : source.concluding_arrays) data.push_back(call.data[array]);
  run_compiled(device, {source.conclusion.text, [&](cudaLibrary_t second) {
                          start(device, kernel_in(second, source.conclusion.name),
                                kernels::ceil_div(tiling.results(), tiling.concluded()), Tiling::usual_block, 0,
                                {arrays_for(source.conclusion, data).data(), &parts, static_cast<void*>(&partials)});
                        }});
}

}  // namespace

template <>
void run_library(Device device, const FormulaCall& call) {
  run_compiled(device, {source_of(call).formula.text, std::bind_front(launch_formula, device, std::cref(call))});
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

bool is_in_program() { return ahead != nullptr; }

void compiling_ahead(Device device, const std::vector<FormulaCall>& formulas, const std::function<void()>& body) {
  std::vector<std::string> sources;
  for (const FormulaCall& call : formulas) {
    const FormulaSource& source = source_of(call);
    sources.push_back(source.formula.text);
    if (source.tiling.leaves_parts()) sources.push_back(source.conclusion.text);
  }
  Context& context = Context::of(device);
  context.use([&] {
    std::erase_if(sources, [&](const std::string& source) { return context.has_plan<CompiledCall>(source); });
    const Compilation compilation{capability(device), std::move(sources)};
    const std::shared_ptr<void> ending{nullptr, [outer = std::exchange(ahead, &compilation)](void*) { ahead = outer; }};
    body();
  });
}

}  // namespace autograd::detail::gpu
