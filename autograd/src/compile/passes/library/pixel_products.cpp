#include "autograd/math.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/image/images.hpp"

namespace autograd::detail::passes {

bool is_pixel_product(const Match<Convolution>& step) {
  const ConvolutionCall::Problem p = problem_of(step);
  return p.sliding == Sliding{} && p.w.pixels() == p.w.n && p.x.count() > 0;
}

void multiply_pixels(Rewriter& trace) {
  trace.for_each<Convolution>([&](const Match<Convolution>& step) {
    const Layout& first = step.inputs[0].layout;
    const ConvolutionCall::Problem p = step.op.problem(first, step.inputs[1].layout);
    if (!is_pixel_product(step) || !trace.pays(is_half(p.dtype))) return;
    trace.replace({step.id}, [&](Draft& draft) {
      const Tensor a = pixel_rows(draft[step.inputs[0]]);
      const Tensor b = pixel_rows(draft[step.inputs[1]]);
      const Tensor rows = matmul(p.pass == Convolution::Pass::backward_filter ? a.t() : a,
                                 p.pass == Convolution::Pass::forward ? b.t() : b);
      draft.define(step.outputs[0], as_images(rows, step.op.shape));
    });
  });
}

}  // namespace autograd::detail::passes
