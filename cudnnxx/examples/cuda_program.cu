// cudnnxx inside a plain CUDA program. The program owns the stream and the memory, puts a cuDNN convolution between
// two kernels of its own, records all three in a CUDA graph, and checks the result on the host.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <cudnnxx/cudnnxx.hpp>

namespace cx = cudnnxx;

namespace {

constexpr int batch = 2;
constexpr int channels = 8;
constexpr int side = 16;
constexpr int block = 256;

/// -1, 0 or 1, so that every sum is exact in half precision.
__host__ __device__ int pattern(int index) { return index * index % 7 % 3 - 1; }

__global__ void fill(__half* values, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] = __int2half_rn(pattern(index));
}

__global__ void relu(__half* values, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] = __float2half(fmaxf(__half2float(values[index]), 0.0F));
}

void launch(void (*kernel)(__half*, int), cx::DeviceSpan<__half> values, cudaStream_t stream) {
  const auto count = static_cast<int>(values.size());
  kernel<<<(count + block - 1) / block, block, 0, stream>>>(values.data(), count);
  cx::check(cudaGetLastError(), "launching a kernel");
}

template <typename T>
cx::DeviceSpan<T> allocate(std::size_t count) {
  T* pointer = nullptr;
  cx::check(cudaMalloc(&pointer, count * sizeof(T)), "allocating");
  return cx::DeviceSpan<T>{pointer, count};
}

/// What element `index` of the channels-last result must be.
int expected(int index) {
  const int k = index % channels;
  const int column = index / channels % side;
  const int row = index / (channels * side) % side;
  const int sample = index / (channels * side * side);
  int sum = 0;
  for (int tap = 0; tap < 9; ++tap) {
    const int h = row + tap / 3 - 1;
    const int w = column + tap % 3 - 1;
    if (h < 0 || h >= side || w < 0 || w >= side) continue;
    for (int c = 0; c < channels; ++c) {
      sum += pattern(((sample * side + h) * side + w) * channels + c) * pattern((k * 9 + tap) * channels + c);
    }
  }
  return sum > 0 ? sum : 0;
}

/// Whether the result is right.
bool convolve_on(cudaStream_t stream) {
  const cx::Handle handle{cx::StreamView{stream}};
  const cx::TensorDescriptor<__half, cx::NHWC> input{{.n = batch, .c = channels, .h = side, .w = side}};
  const cx::FilterDescriptor<__half, cx::NHWC> filter{{.k = channels, .c = channels, .r = 3, .s = 3}};
  const cx::ConvolutionDescriptor<float> convolution{{.padding = {1, 1}}};
  const auto forward = cx::plan_forward(handle, convolution, input, filter, {.allow_fft = false});

  const auto x = allocate<__half>(input.size());
  const auto w = allocate<__half>(filter.size());
  const auto y = allocate<__half>(convolution.output(input, filter).size());
  const auto workspace = allocate<std::byte>(forward.workspace_size());

  // A run neither allocates nor waits, so it can be captured with the kernels around it.
  cudaGraph_t graph = nullptr;
  cx::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "beginning the capture");
  launch(fill, x, stream);
  launch(fill, w, stream);
  forward(handle, {.x = x, .w = w, .y = y}, workspace);
  launch(relu, y, stream);
  cx::check(cudaStreamEndCapture(stream, &graph), "ending the capture");

  cudaGraphExec_t step = nullptr;
  cx::check(cudaGraphInstantiate(&step, graph), "instantiating the graph");
  cx::check(cudaGraphLaunch(step, stream), "launching the graph");
  cx::check(cudaStreamSynchronize(stream), "running the graph");

  std::vector<__half> result(y.size());
  cx::check(cudaMemcpy(result.data(), y.data(), y.size_bytes(), cudaMemcpyDeviceToHost), "copying the result");
  int wrong = 0;
  for (int index = 0; index < std::ssize(result); ++index) {
    if (__half2float(result[index]) != static_cast<float>(expected(index))) ++wrong;
  }
  std::printf("%d of %zu values wrong, by %s\n", wrong, result.size(), forward.to_string().c_str());

  cudaGraphExecDestroy(step);
  cudaGraphDestroy(graph);
  cudaFree(workspace.data());
  cudaFree(y.data());
  cudaFree(w.data());
  cudaFree(x.data());
  return wrong == 0;
}

}  // namespace

int main() {
  if (cx::Device::count() == 0) {
    std::puts("there is no GPU");
    return 77;  // what test runners take for "skipped"
  }
  cudaStream_t stream = nullptr;
  cx::check(cudaStreamCreate(&stream), "creating a stream");
  const bool right = convolve_on(stream);
  cudaStreamDestroy(stream);
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
