// Convolutions at and past cuDNN's 32-bit limits. They need 40 GB of GPU memory.

#include <cmath>

#include "convolution_case.hpp"

using cx::bfloat16, cx::half;
using testing::gpu;

namespace {

bool has_room() {
  std::size_t free = 0;
  std::size_t total = 0;
  return cudaMemGetInfo(&free, &total) == cudaSuccess && free > std::size_t{40} << 30;
}

/// Sets `memory` to `value` by doubling copies.
template <class T>
void fill(cx::DeviceSpan<T> memory, double value) {
  const auto copy = [&](std::size_t offset, const T* from, std::size_t count) {
    cx::check(
        cudaMemcpyAsync(memory.data() + offset, from, count * sizeof(T), cudaMemcpyDefault, gpu().stream.native()),
        "filling");
  };
  const auto first = static_cast<T>(value);
  copy(0, &first, 1);
  for (std::size_t done = 1; done < memory.size(); done *= 2)
    copy(done, memory.data(), std::min(done, memory.size() - done));
}

template <class T>
cx::DeviceBuffer<T> filled(std::size_t size, double value) {
  cx::DeviceBuffer<T> buffer{size, gpu().stream};
  fill(buffer.span(), value);
  return buffer;
}

template <class T>
double at(const cx::DeviceBuffer<T>& buffer, std::size_t index) {
  T value{};
  gpu().stream.synchronize();
  cx::check(cudaMemcpy(&value, buffer.data() + index, sizeof(T), cudaMemcpyDefault), "reading");
  return static_cast<float>(value);
}

}  // namespace

#define NEEDS_LARGE_GPU() \
  NEEDS_GPU();            \
  if (!has_room()) return testing::skip("less than 40 GB of GPU memory is free")

TEST_CASE("one sample of 2^31 elements is right up to its last element", "[gpu][large]") {
  NEEDS_LARGE_GPU();
  const cx::TensorDescriptor<float, cx::NCDHW> input{{1, 32, 512, 512, 256}};
  const cx::FilterDescriptor<float, cx::NCDHW> filter{{32, 32, 1, 1, 1}};
  auto x = filled<float>(input.size(), 1);
  fill(x.span().subspan(input.size() - 1), 9);
  const auto w = filled<float>(filter.size(), 0.5);
  auto y = gpu().poisoned(input);

  gpu().run(cx::plan_forward(gpu().handle, cx::ConvolutionDescriptor<float, 3>{}, input, filter),
            {.x = x, .w = w, .y = y});
  for (std::size_t i = 0; i < input.size(); i += input.size() / 61) CHECK(at(y, i) == 16);
  CHECK(at(y, input.size() - 2) == 16);
  CHECK(at(y, input.size() - 1) == 20);
}

TEST_CASE("a bfloat16 volume of nearly 2^31 elements is right in every channel", "[gpu][large]") {
  NEEDS_LARGE_GPU();
  const cx::TensorDescriptor<bfloat16, cx::NCDHW> input{{1, 16, 124, 1282, 722}};
  const cx::FilterDescriptor<bfloat16, cx::NCDHW> filter{{16, 16, 1, 3, 3}};
  const cx::ConvolutionDescriptor<float, 3> convolution;
  const auto output = convolution.output(input, filter);
  cx::DeviceBuffer<bfloat16> x{input.size(), gpu().stream};
  const std::size_t channel = input.size() / 16;
  for (std::size_t c = 0; c < 16; ++c) fill(x.span().subspan(c * channel, channel), c < 8 ? 1 : 2);
  const auto w = filled<bfloat16>(filter.size(), 1);
  auto y = gpu().poisoned(output);

  gpu().run(cx::plan_forward(gpu().handle, convolution, input, filter), {.x = x, .w = w, .y = y});
  for (std::size_t i = 0; i < output.size(); i += output.size() / 257) CHECK(at(y, i) == 9 * 24);
  CHECK(at(y, output.size() - 1) == 9 * 24);
}

TEST_CASE("a batch past 2^31 elements is split, in every direction", "[gpu][large]") {
  NEEDS_LARGE_GPU();
  const cx::TensorDescriptor<half, cx::NHWC> image{{2049, 16, 256, 256}};
  const cx::FilterDescriptor<half, cx::NHWC> filter{{16, 16, 1, 1}};
  const cx::ConvolutionDescriptor<float> convolution;
  const std::size_t sample = image.size() / 2049;
  auto x = filled<half>(image.size(), 0);
  fill(x.span().subspan(0, sample), 0x1p-7);
  fill(x.span().subspan(image.size() - sample), 0x1p-6);
  auto w = filled<half>(filter.size(), 1);
  auto y = gpu().poisoned(image);

  const auto forward = cx::plan_forward(gpu().handle, convolution, image, filter);
  CHECK_FALSE(forward.slices().empty());
  gpu().run(forward, {.x = x, .w = w, .y = y});
  CHECK(at(y, 0) == 0.125);
  CHECK(at(y, image.size() / 2) == 0);
  CHECK(at(y, image.size() - 1) == 0.25);

  auto dw = gpu().poisoned(filter);
  const auto backward_filter =
      cx::plan_backward_filter(gpu().handle, convolution, image, filter, {.workspace_limit = 1 << 30});
  CHECK(backward_filter.workspace_size() <= 1 << 30);
  gpu().run(backward_filter, {.x = x, .dy = y, .dw = dw});
  CHECK(at(dw, filter.size() - 1) == 65536 * (0x1p-7 * 0.125 + 0x1p-6 * 0.25));

  gpu().run(cx::plan_backward_data(gpu().handle, convolution, image, filter), {.dy = y, .w = w, .dx = x});
  CHECK(at(x, 0) == 2);
  CHECK(at(x, image.size() - 1) == 4);
}

TEST_CASE("an engine whose workspace cannot be had is passed over", "[gpu][large]") {
  NEEDS_LARGE_GPU();
  // TF32 engines transpose channels-first data in their workspace.
  const cx::TensorDescriptor<float, cx::NCHW> image{{256, 64, 112, 112}};
  const cx::FilterDescriptor<float, cx::NCHW> filter{{64, 64, 3, 3}};
  const cx::ConvolutionDescriptor<float> convolution{{.padding = {1, 1}}};
  const auto roomy = cx::plan_forward(gpu().handle, convolution, image, filter, {.allow_tf32 = true});
  REQUIRE(roomy.workspace_size() > 512 << 20);

  gpu().stream.synchronize();
  std::size_t free = 0;
  std::size_t total = 0;
  cx::check(cudaMemGetInfo(&free, &total), "reading the free memory");
  const cx::Workspace hog{free - (400 << 20), gpu().stream};
  const auto tight = cx::plan_forward(gpu().handle, convolution, image, filter, {.allow_tf32 = true});
  CHECK(tight.workspace_size() < 400 << 20);
  CHECK_NOTHROW(cx::Workspace{tight.workspace_size(), gpu().stream});
}
