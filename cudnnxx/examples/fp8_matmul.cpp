// A matrix product in FP8, with its scales and the amax that the next scale is chosen by. It checks itself against
// float64.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <cudnnxx/fp8.hpp>
#include <cudnnxx/graph.hpp>

namespace cx = cudnnxx;
using Fp8 = cx::float8_e4m3;

struct Product {
  cx::In<Fp8> a, b;
  cx::In<float> descale, scale;  // of the factors together, and of the result
  cx::Out<Fp8> y;
  cx::Out<float> amax;
};

int main() {
  constexpr int m = 128, n = 64, k = 256;
  using Matrices = cx::TensorDescriptor<Fp8, cx::Strided<3>>;
  const cx::TensorDescriptor<float, cx::Strided<3>> one{{1, 1, 1}, {1, 1, 1}};

  cx::graph::Graph<Product> graph;
  const auto left = graph.input<&Product::a>(Matrices{{1, m, k}, {m * k, k, 1}});
  const auto right =
      graph.input<&Product::b>(Matrices{{1, k, n}, {k * n, 1, k}});  // by columns, as tensor cores read it
  const auto product = matmul(left, right) * graph.input<&Product::descale>(one);
  graph.output<&Product::y>(product * graph.input<&Product::scale>(one));
  graph.output<&Product::amax>(reduce(cx::graph::Reduction::abs_max, product, {0, 1, 2}));

  cx::Stream stream;
  cx::Handle handle{stream};
  const auto plan = plan_graph(handle, graph);

  std::vector<Fp8> values((m + n) * k);
  for (int i = 0; Fp8 & value : values) ++i, value = Fp8{400 * std::sin(0.37 * i * i)};
  constexpr float descale = 1.0F / (400 * 400), scale = 8;
  const auto factors = cx::DeviceBuffer<Fp8>::from_host(values, stream);
  const auto in = cx::DeviceBuffer<float>::from_host({&descale, 1}, stream);
  const auto out = cx::DeviceBuffer<float>::from_host({&scale, 1}, stream);
  cx::DeviceBuffer<Fp8> y{graph.size<&Product::y>(), stream};
  cx::DeviceBuffer<float> amax{1, stream};
  cx::Workspace workspace{plan.workspace_size(), stream};
  plan(handle, {.a = factors, .b = factors.span().subspan(m * k), .descale = in, .scale = out, .y = y, .amax = amax},
       workspace);

  double error = 0, size = 0, largest = 0;
  for (int i = 0; const Fp8 got : y.to_host()) {
    double sum = 0;
    for (int j = 0; j < k; ++j) sum += double(values[i / n * k + j]) * double(values[(m + i % n) * k + j]) * descale;
    const double expected = std::clamp(sum * scale, -448.0, 448.0);
    error = std::hypot(error, double(got) - expected), size = std::hypot(size, expected);
    largest = std::max(largest, std::abs(sum));
    ++i;
  }
  const double found = amax.to_host()[0];
  fmt::print("{}: relative error {:.3f}; amax {:.4f} for {:.4f}\n", plan, error / size, found, largest);
  // Rounding to 3 bits of mantissa costs about 0.027.
  return error <= 0.04 * size && std::abs(found - largest) <= 2e-3 * largest ? 0 : 1;
}
