// A fused block: convolution, scale, bias, residual and ReLU as one cuDNN graph.
#include <fmt/format.h>

#include <cudnnxx/cudnnxx.hpp>

namespace cx = cudnnxx;

struct Block {
  cx::In<cx::half> x;
  cx::In<cx::half> w;
  cx::In<float> scale;
  cx::In<float> bias;
  cx::Out<cx::half> y;
};

int main() {
  const cx::TensorDescriptor<cx::half, cx::NHWC> images{{.n = 32, .c = 64, .h = 56, .w = 56}};
  const cx::TensorDescriptor<float, cx::NHWC> channels{{.n = 1, .c = 64, .h = 1, .w = 1}};
  const cx::FilterDescriptor<cx::half, cx::NHWC> filter{{.k = 64, .c = 64, .r = 3, .s = 3}};
  const cx::ConvolutionDescriptor<float> convolution{{.padding = {1, 1}}};

  cx::graph::Graph<Block> graph;
  const auto input = graph.input<&Block::x>(images);
  const auto product = convolve(convolution, input, graph.input<&Block::w>(filter));
  const auto scaled = product * graph.input<&Block::scale>(channels);
  graph.output<&Block::y>(relu(scaled + graph.input<&Block::bias>(channels) + input));

  cx::Stream stream;
  cx::Handle handle{stream};
  const auto block = plan_graph(handle, graph);

  const auto x = cx::DeviceBuffer<cx::half>::zeros(images.size(), stream);
  const auto w = cx::DeviceBuffer<cx::half>::zeros(filter.size(), stream);
  const auto scale = cx::DeviceBuffer<float>::zeros(channels.size(), stream);
  const auto bias = cx::DeviceBuffer<float>::zeros(channels.size(), stream);
  cx::DeviceBuffer<cx::half> y{graph.size<&Block::y>(), stream};

  cx::Workspace workspace{block.workspace_size(), stream};
  block(handle, {.x = x, .w = w, .scale = scale, .bias = bias, .y = y}, workspace);
  stream.synchronize();

  fmt::print("{} by {}\n", images, block);
}
