// cudnnxx inside a program that owns the handle, the stream and the memory, and keeps them as void*.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include <cudnnxx/cudnnxx.hpp>

namespace cx = cudnnxx;

namespace {

/// What a framework hands to a plugin.
struct Context {
  void* cudnn;
  void* scratch;
  std::size_t scratch_bytes;
};

/// The plugin: sums each three neighbours of a signal. It owns nothing but a cache of plans.
void smooth(const Context& context, const float* signal, const float* taps, float* result, std::size_t length) {
  static cx::PlanCache cache;
  const auto handle = cx::HandleView::from_opaque(context.cudnn);
  const cx::DeviceSpan x{signal, length};
  const cx::DeviceSpan w{taps, 3};
  const cx::DeviceSpan y{result, length - 2};
  const cx::DeviceSpan scratch{static_cast<std::byte*>(context.scratch), context.scratch_bytes};

  // The framework's pointers may be aligned any way, and each descriptor says how its own is.
  using Signal = cx::TensorDescriptor<float, cx::NCW>;
  const Signal input{{.n = 1, .c = 1, .w = std::ssize(x)}, x.alignment()};
  const Signal output{{.n = 1, .c = 1, .w = std::ssize(y)}, y.alignment()};
  const cx::FilterDescriptor<float, cx::NCW> filter{{.k = 1, .c = 1, .s = 3}, w.alignment()};

  const auto forward =
      cx::plan_convolution<cx::Direction::forward>(handle, cx::ConvolutionDescriptor<float, 1>{}, input, filter, output,
                                                   {.workspace_limit = scratch.size(), .cache = &cache});
  forward(handle, {.x = x, .w = w, .y = y}, scratch);
}

}  // namespace

int main() {
  cudaStream_t stream = nullptr;
  cudnnHandle_t handle = nullptr;
  void* memory = nullptr;
  Context context{.scratch_bytes = 1 << 20};
  cx::check(cudaStreamCreate(&stream), "creating a stream");
  cx::check(cudnnCreate(&handle), "creating a handle");
  cx::check(cudnnSetStream(handle, stream), "setting its stream");
  cx::check(cudaMalloc(&context.scratch, context.scratch_bytes), "allocating scratch memory");
  context.cudnn = handle;

  // One block holds the signal, the taps and the result.
  std::array<float, 11> block{1, 2, 3, 4, 5, 1, 1, 1};
  cx::check(cudaMalloc(&memory, sizeof(block)), "allocating");
  cx::check(cudaMemcpy(memory, block.data(), sizeof(block), cudaMemcpyDefault), "copying in");
  auto* const values = static_cast<float*>(memory);
  smooth(context, values, values + 5, values + 8, 5);
  cx::check(cudaMemcpy(block.data(), memory, sizeof(block), cudaMemcpyDefault), "copying out");
  fmt::print("{}\n", std::span{block}.last(3));

  cudaFree(memory);
  cudaFree(context.scratch);
  cudnnDestroy(handle);
  cudaStreamDestroy(stream);
  return block[8] == 6 && block[9] == 9 && block[10] == 12 ? 0 : 1;
}
