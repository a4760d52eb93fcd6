#include "ops/reduce/moments.hpp"

#include <cmath>

#include "autograd/math.hpp"
#include "ops/elementwise/fused.hpp"
#include "ops/elementwise/pointwise.hpp"
#include "ops/reduce/reduce.hpp"

namespace autograd::detail {

Formula Moments::formula(const Layout& x, const std::array<std::size_t, 3>& buffers) {
  using Kind = Formula::Node::Kind;
  const Formula::Affine kept{0, {x.shape[2], 0, 1}};
  Formula formula{.sizes = x.shape,
                  .nodes = {{.kind = Kind::read, .type = x.dtype, .array = {buffers[0], {x.offset, x.strides}}}}};
  for (const Formula::Fold fold : {Formula::Fold::mean, Formula::Fold::deviation}) {
    formula.outputs.push_back({formula.nodes.size(), {buffers[formula.nodes.size()], kept}});
    formula.nodes.push_back({Kind::fold, float32, float32, {0}, {}, fold, {.place = kept}});
  }
  return formula;
}

std::vector<Result> Moments::infer(TensorSpan inputs) const {
  return std::vector<Result>(2, {dense({inputs[0].size(0), 1, inputs[0].size(2)}, float32, inputs[0].device())});
}

void Moments::run(TensorSpan inputs, TensorSpan outputs) const {
  Formula whole = formula(layout_of(inputs[0]));
  require<Error>(whole.arrange(), name(), "shape {} has no kernel", inputs[0].shape());
  Fused{std::move(whole)}.run(inputs, outputs);
}

std::pair<Tensor, Tensor> moments(const Tensor& x) {
  // A short row is held in registers, where a second pass is free.
  if (x.dtype() == float64 || x.size(1) == 1 || (x.size(2) == 1 && x.size(1) <= Formula::longest_row)) {
    const Tensor wide = x.to(compute_type(x.dtype()));
    const Tensor mean = wide.mean(1, {.keepdim = true});
    return {mean,
            reduce_squares(Reduce::Kind::root, wide - mean, 1, {.keepdim = true}, static_cast<double>(x.size(1)))};
  }
  const Tensors results = apply_all(Moments{}, {x.contiguous()});
  return {results[0], results[1]};
}

Tensor inverse_spread(const Tensor& deviation, double eps) {
  return pointwise(Function::hypot, {deviation, std::sqrt(eps)}).reciprocal();
}

}  // namespace autograd::detail
