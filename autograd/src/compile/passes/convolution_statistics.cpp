#include "ops/convolution_statistics.hpp"

#include "compile/passes/passes.hpp"

namespace autograd::detail::passes {

void fuse_convolution_statistics(Rewriter& trace) {
  // A smaller result is summed from the L2 cache in about the time that the fused engine adds.
  constexpr std::int64_t least_bytes = 32 << 20;
  if (!trace.device().is_cuda()) return;
  trace.for_each<ChannelStatistics>([&](const Match<ChannelStatistics>& statistics) {
    const Value& images = statistics.inputs[0];
    const auto convolution = trace.producer<Convolution>(images);
    if (!convolution || convolution->op.pass != Convolution::Pass::forward) return;
    const Value& y = convolution->outputs[0];
    // cuDNN's engines for bfloat16 take three times as long as the convolution alone.
    if (y.layout.dtype != float16 || y.layout.shape.size() != 4 || y.bytes() < least_bytes ||
        y.bytes() != images.bytes() || y.layout.shape[1] % images.layout.shape[1] != 0) {
      return;
    }
    std::vector<Value> inputs = convolution->inputs;
    inputs.insert(inputs.end(), statistics.inputs.begin() + 1, statistics.inputs.end());
    const std::vector<Value> outputs{y, statistics.outputs[0], statistics.outputs[1], statistics.outputs[2]};
    trace.replace({convolution->id, statistics.id}, [&](Draft& draft) {
      draft.apply(ConvolutionStatistics{convolution->op, statistics.op, images.layout}, inputs, outputs);
    });
  });
}

}  // namespace autograd::detail::passes
