#include <algorithm>
#include <cmath>

#include "trial.hpp"

namespace testing {
namespace {

using Images = cx::TensorDescriptor<float, cx::NHWC>;

struct O {
  cx::In<float> x, dy;
  cx::In<std::int8_t> given;
  cx::Out<float> y, dx;
  cx::Out<std::int8_t> indices;
};

const cg::Window<2> window{.size = {3, 2}, .stride = {2, 1}, .padding = {1, 0}, .padding_end = {{1, 1}}};
const cx::TensorShape<4> input{2, 16, 7, 6};
const cx::TensorShape<4> output{2, 16, 4, 6};

/// For each output of `window`, the inputs under it.
std::vector<std::vector<std::int64_t>> windows() {
  std::vector<std::vector<std::int64_t>> all(output.n * output.c * output.h * output.w);
  for (std::int64_t i = 0; auto& covered : all) {
    const std::int64_t plane = i / (output.h * output.w);
    const std::int64_t top = i / output.w % output.h * window.stride[0] - window.padding[0];
    const std::int64_t left = i++ % output.w * window.stride[1] - window.padding[1];
    for (auto h = std::max<std::int64_t>(top, 0); h < std::min(top + window.size[0], input.h); ++h) {
      for (auto w = std::max<std::int64_t>(left, 0); w < std::min(left + window.size[1], input.w); ++w) {
        covered.push_back((plane * input.h + h) * input.w + w);
      }
    }
  }
  return all;
}

TEST_CASE("max pooling, and its gradient from the indices", "[gpu]") {
  NEEDS_GPU();
  cg::Graph<O> inference, training, backward;
  inference.output<&O::y>(max_pool(window, inference.input<&O::x>(Images{input})).y);
  const auto pooled = max_pool(window, training.input<&O::x>(Images{input}));
  training.output<&O::y>(pooled.y);
  training.output<&O::indices>(pooled.indices);
  const auto indices = backward.input<&O::given>(cx::TensorDescriptor<std::int8_t, cx::NHWC>{output});
  backward.output<&O::dx>(max_pool_backward(window, backward.input<&O::dy>(Images{output}), indices, Images{input}));

  Trial plain{inference}, f{training}, b{backward};
  const HostTensor& x = plain["x"] = f["x"];
  HostTensor y{b["dy"].dims}, dx{x.dims};
  for (std::size_t i = 0; const auto& covered : windows()) {
    const std::int64_t winner = std::ranges::max(covered, {}, [&](std::int64_t at) { return x[at]; });
    y[i] = x[winner];
    dx[winner] += b["dy"][i++];
  }
  for (Trial* trial : {&plain, &f}) {
    trial->expect("y", y, 0);
    trial->check();
  }
  b["given"] = f.output("indices");
  b.expect("dx", dx);
  b.check();
}

TEST_CASE("average pooling and its gradient", "[gpu]") {
  NEEDS_GPU();
  const cg::Average average = GENERATE(cg::Average::include_padding, cg::Average::exclude_padding);
  cg::Graph<O> forward, backward;
  forward.output<&O::y>(average_pool(average, window, forward.input<&O::x>(Images{input})));
  backward.output<&O::dx>(
      average_pool_backward(average, window, backward.input<&O::dy>(Images{output}), Images{input}));

  Trial f{forward}, b{backward};
  HostTensor y{b["dy"].dims}, dx{f["x"].dims};
  for (std::size_t i = 0; const auto& covered : windows()) {
    const double count = average == cg::Average::include_padding ? 6 : static_cast<double>(covered.size());
    for (const std::int64_t at : covered) {
      y[i] += f["x"][at] / count;
      dx[at] += b["dy"][i] / count;
    }
    ++i;
  }
  f.expect("y", y);
  f.check();
  b.expect("dx", dx);
  b.check();
}

TEST_CASE("1-D pooling in half, followed by ReLU", "[gpu]") {
  NEEDS_GPU();
  using H = Plain<cx::half>;
  cg::Graph<H> g;
  g.output<&H::y>(
      relu(max_pool({.size = {2}}, g.input<&H::a>(cx::TensorDescriptor<cx::half, cx::NWC>{{2, 16, 10}})).y));
  Trial t{g};
  HostTensor y{{2, 16, 5}};
  for (std::size_t i = 0; i < y.size(); ++i) y[i] = std::max({t["a"][2 * i], t["a"][2 * i + 1], 0.0});
  t.expect("y", y, 0);
  t.check();
}

TEST_CASE("upsampling", "[gpu]") {
  NEEDS_GPU();
  cg::Graph<O> g;
  g.output<&O::y>(upsample_bilinear(g.input<&O::x>(Images{input})));

  const auto weights = [](std::int64_t size) {
    HostTensor matrix{{1, 1, 2 * size, size}};
    for (std::int64_t i = 0; i < 2 * size; ++i) {
      matrix[i * size + i / 2] += 0.5;
      matrix[i * size + std::min((i + 1) / 2, size - 1)] += 0.5;
    }
    return matrix;
  };
  const HostTensor across = weights(input.w);
  HostTensor transposed{{1, 1, input.w, 2 * input.w}};
  for (std::size_t i = 0; i < across.size(); ++i) transposed[i % input.w * 2 * input.w + i / input.w] = across[i];
  Trial t{g};
  t.expect("y", matmul(matmul(weights(input.h), t["x"]), transposed));
  t.check();
}

}  // namespace
}  // namespace testing
