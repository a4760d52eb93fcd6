// Convolutions at and past cuDNN's 32-bit limits. They need 40 GB of GPU memory.

#include <cmath>
#include <random>

#include "convolution_case.hpp"
#include "pattern.hpp"

using cx::bfloat16, cx::half;
using cx::detail::Layout, cx::detail::layout_of;
using testing::gpu, testing::Pattern, testing::Shape;

namespace {

bool has_room() {
  std::size_t free = 0;
  std::size_t total = 0;
  return cudaMemGetInfo(&free, &total) == cudaSuccess && free > std::size_t{40} << 30;
}

template <class T>
double at(const cx::DeviceBuffer<T>& buffer, std::size_t index) {
  T value{};
  gpu().stream.synchronize();
  cx::check(cudaMemcpy(&value, buffer.data() + index, sizeof(T), cudaMemcpyDefault), "reading");
  return static_cast<float>(value);
}

Shape position_of(std::size_t index, const Layout& layout) {
  Shape position(layout.rank());
  for (int axis = layout.rank() - 1; axis >= 0; index /= layout.dim(axis--)) position[axis] = index % layout.dim(axis);
  return position;
}

/// Nothing for a position outside the tensor.
std::optional<std::size_t> offset_of(const Shape& position, const Layout& layout) {
  std::size_t offset = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (position[axis] < 0 || position[axis] >= layout.dim(axis)) return std::nullopt;
    offset += position[axis] * layout.strides()[axis];
  }
  return offset;
}

/// A convolution with no padding, on values that differ from place to place.
template <class T, class F>
struct Large {
  cx::TensorDescriptor<T, F> input;
  cx::FilterDescriptor<T, F> filter;
  cx::ConvolutionDescriptor<float, F::rank - 2> convolution;
  cx::TensorDescriptor<T, F> output = convolution.output(input, filter);
  Pattern<T> x{1'000'003}, w{10'007}, dy{999'983};

  /// One element of y, or of dx if `backward`, by its definition.
  [[nodiscard]] double expected(const Shape& position, bool backward) const {
    const Layout& taps = layout_of(filter);
    const int own = backward ? 1 : 0;
    const std::size_t window = taps.count() / taps.dim(0) / taps.dim(1);
    double sum = 0;
    for (std::size_t i = 0; i < taps.dim(1 - own) * window; ++i) {
      Shape tap = position_of(i % window, taps);
      Shape from = position;
      tap[own] = position[1];
      tap[1 - own] = from[1] = static_cast<std::int64_t>(i / window);
      for (int axis = 2; axis < F::rank; ++axis) from[axis] += backward ? -tap[axis] : tap[axis];
      const auto offset = offset_of(from, layout_of(backward ? output : input));
      if (offset) sum += (backward ? dy : x)[*offset] * w[*offset_of(tap, taps)];
    }
    return sum;
  }

  /// Compares the first element, the last, and some from all over.
  void check_samples(const cx::DeviceBuffer<T>& result, bool backward) const {
    const Layout& layout = layout_of(backward ? input : output);
    testing::HostTensor actual{{1000}}, wanted{{1000}};
    std::mt19937_64 engine;
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const Shape position = position_of(i < 2 ? i * (layout.count() - 1) : engine() % layout.count(), layout);
      actual[i] = at(result, *offset_of(position, layout));
      wanted[i] = expected(position, backward);
    }
    CHECK(testing::relative_error(actual, wanted) <= testing::tolerance<T>());
  }

  cx::Plan check_forward() const {
    const auto plan = cx::plan_forward(gpu().handle, convolution, input, filter);
    INFO("forward by " << plan.engine());
    const auto from = x.on_gpu(input.size()), weights = w.on_gpu(filter.size());
    auto y = gpu().poisoned(output);
    gpu().run(plan, {.x = from, .w = weights, .y = y});
    check_samples(y, false);
    return static_cast<const cx::Plan&>(plan);
  }

  void check_backward_data() const {
    const auto plan = cx::plan_backward_data(gpu().handle, convolution, input, filter);
    INFO("backward by " << plan.engine());
    const auto from = dy.on_gpu(output.size()), weights = w.on_gpu(filter.size());
    auto dx = gpu().poisoned(input);
    gpu().run(plan, {.dy = from, .w = weights, .dx = dx});
    check_samples(dx, true);
  }
};

template <class T, class F>
Large<T, F> large(const cx::TensorShape<F::rank>& input, const cx::FilterShape<F::rank>& filter) {
  return {cx::TensorDescriptor<T, F>{input}, cx::FilterDescriptor<T, F>{filter}};
}

}  // namespace

#define NEEDS_LARGE_GPU() \
  NEEDS_GPU();            \
  if (!has_room()) return testing::skip("less than 40 GB of GPU memory is free")

TEST_CASE("one sample of 2^31 elements is right up to its last element", "[gpu][large]") {
  NEEDS_LARGE_GPU();
  large<float, cx::NCDHW>({1, 32, 512, 512, 256}, {32, 32, 1, 1, 1}).check_forward();
}

TEMPLATE_TEST_CASE("a bfloat16 volume of nearly 2^31 elements is right in every channel", "[gpu][large]", cx::NCDHW,
                   cx::NDHWC) {
  NEEDS_LARGE_GPU();
  const auto volume = large<bfloat16, TestType>({1, 16, 124, 1282, 722}, {16, 16, 1, 3, 3});
  volume.check_forward();
  volume.check_backward_data();
}

TEST_CASE("a batch past 2^31 elements is split, in every direction", "[gpu][large]") {
  NEEDS_LARGE_GPU();
  const auto batch = large<half, cx::NHWC>({2049, 16, 256, 256}, {16, 16, 1, 1});
  CHECK_FALSE(batch.check_forward().slices().empty());
  batch.check_backward_data();

  const auto plan = cx::plan_backward_filter(gpu().handle, batch.convolution, batch.input, batch.filter,
                                             {.workspace_limit = 1 << 30});
  CHECK(plan.workspace_size() <= 1 << 30);
  const auto x = batch.x.on_gpu(batch.input.size()), dy = batch.dy.on_gpu(batch.output.size());
  auto dw = gpu().poisoned(batch.filter);
  gpu().run(plan, {.x = x, .dy = dy, .dw = dw});
  testing::HostTensor expected{{2}};
  for (std::size_t pixel = 0; pixel < batch.input.size(); pixel += 16) {
    const double last = batch.dy[pixel + 15];
    expected[0] += last * batch.x[pixel];
    expected[1] += last * batch.x[pixel + 15];
  }
  testing::HostTensor actual{{2}};
  actual.values = {at(dw, 15 * 16), at(dw, 15 * 16 + 15)};
  CHECK(testing::relative_error(actual, expected) <= testing::tolerance<half>());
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
