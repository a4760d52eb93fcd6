#include "ops/image/convolution_statistics.hpp"

#include "compile/passes/passes.hpp"
#include "ops/reduce/moments.hpp"

namespace autograd::detail::passes {

void fuse_convolution_statistics(Rewriter& trace) {
  // A smaller result is summed from the L2 cache in about the time that the fused engine adds.
  constexpr std::int64_t least_bytes = 32 << 20;
  if (!trace.device().is_cuda()) return;
  trace.for_each<Moments>([&](const Match<Moments>& statistics) {
    const Value& pixels = statistics.inputs[0];
    const auto convolution = trace.producer<Convolution>(pixels);
    if (!convolution || convolution->op.pass != Convolution::Pass::forward) return;
    const Value& y = convolution->outputs[0];
    // cuDNN's engines for bfloat16 take three times as long as the convolution alone.
    if (y.layout.dtype != float16 || y.layout.shape.size() != 4 || y.bytes() < least_bytes ||
        y.bytes() != pixels.bytes() || pixels.layout.shape[0] != 1 || y.layout.shape[1] % pixels.layout.shape[2] != 0) {
      return;
    }
    trace.replace({convolution->id, statistics.id}, [&](Draft& draft) {
      draft.apply(ConvolutionStatistics{convolution->op, pixels.layout}, convolution->inputs,
                  {y, statistics.outputs[0], statistics.outputs[1]});
    });
  });
}

}  // namespace autograd::detail::passes
