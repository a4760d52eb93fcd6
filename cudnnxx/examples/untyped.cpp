// Types chosen at run time: one function serves every element type, format and rank. It checks itself against float64.
#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include <cudnnxx/untyped.hpp>

namespace cx = cudnnxx;
namespace ut = cudnnxx::untyped;

/// A framework's tensor: a layout, and bytes.
struct Tensor {
  Tensor(const ut::Layout& described, cx::StreamView stream)
      : layout{described}, bytes{described.size_bytes(), stream} {}

  ut::Operand as(std::string_view name) { return {name, layout.type(), bytes.data(), layout.size()}; }

  ut::Layout layout;
  cx::Workspace bytes;
};

void run(const ut::Plan& plan, const cx::Handle& handle, std::initializer_list<ut::Operand> operands) {
  cx::Workspace workspace{plan.workspace_size(), handle.stream()};
  plan(handle, operands, workspace);
}

Tensor convert(const cx::Handle& handle, Tensor& x, cudnnDataType_t type) {
  ut::Graph graph;
  Tensor y{graph.output("y", graph.input("x", x.layout), type).layout(), handle.stream()};
  run(plan_graph(handle, graph), handle, {x.as("x"), y.as("y")});
  return y;
}

Tensor convolve(const cx::Handle& handle, Tensor& x, Tensor& w) {
  const ut::Convolution convolution{.input = x.layout, .filter = w.layout};
  Tensor y{output_of(convolution), handle.stream()};
  run(plan_convolution(handle, cx::Direction::forward, convolution), handle, {x.as("x"), w.as("w"), y.as("y")});
  return y;
}

int main() {
  cx::Stream stream;
  const cx::Handle handle{stream};
  constexpr int length = 50, channels = 16, filters = 8, taps = 3;
  std::vector<float> values(length * channels);
  for (int i = 0; float& value : values) value = static_cast<float>(std::sin(0.37 * ++i * length));
  const auto upload = [&](const ut::Extents& dims) {
    Tensor tensor{{CUDNN_DATA_FLOAT, cx::Order::channels_last, dims}, stream};
    tensor.bytes.copy_from_host(std::as_bytes(std::span{values}.first(tensor.layout.size())));
    return tensor;
  };
  Tensor signal = upload({1, channels, length}), weights = upload({filters, channels, taps});

  for (const auto& [type, tolerance] :
       {std::pair{CUDNN_DATA_HALF, 2e-3}, {CUDNN_DATA_BFLOAT16, 2e-2}, {CUDNN_DATA_FLOAT, 1e-5}}) {
    Tensor x = convert(handle, signal, type), w = convert(handle, weights, type), y = convolve(handle, x, w);
    std::vector<float> got(y.layout.size());
    std::memcpy(got.data(), convert(handle, y, CUDNN_DATA_FLOAT).bytes.to_host().data(), got.size() * sizeof(float));

    double error = 0, size = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
      double sum = 0;
      for (int j = 0; j < taps * channels; ++j) {
        sum += double{values[i / filters * channels + j]} * values[i % filters * taps * channels + j];
      }
      error = std::hypot(error, got[i] - sum), size = std::hypot(size, sum);
    }
    fmt::print("{}: relative error {:.1e}\n", y.layout, error / size);
    if (!(error <= tolerance * size)) return 1;
  }

  const auto refused = cx::try_plan([&] {
    return ut::plan_convolution(handle, cx::Direction::forward,
                                {signal.layout, convert(handle, weights, CUDNN_DATA_HALF).layout});
  });
  fmt::print("refused: {}\n", refused.reason());
  return refused ? 1 : 0;
}
