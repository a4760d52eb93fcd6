// A batch norm of a 1x1 convolution's result, y = x w', needs y for nothing but to scale it. With x centred, y's mean
// is 0 and its variances are the diagonal of w cov(x) w', and the gradients follow from dy' x in the same way. Where
// the convolution widens, that spares five passes over the wide images for as many over the narrow ones.
#include "autograd/math.hpp"
#include "compile/passes/lower/batch_norm.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/image/batch_norm.hpp"
#include "ops/image/images.hpp"
#include "ops/linear/matmul.hpp"
#include "ops/reduce/moments.hpp"

namespace autograd::detail::passes {
namespace {

/// Whether the bytes that are spared outweigh the small kernels, and the products of `x.c` squared.
bool gains_by_gram(const ConvolutionCall::Problem& p) {
  constexpr std::int64_t small_kernels = 100 << 20;
  const std::int64_t squares = p.x.c * p.x.c * ((p.x.pixels() / 32) + (p.y.c / 4));
  return is_half(p.dtype) && p.x.c % 8 == 0 && p.y.c % 8 == 0 &&
         10 * (p.y.count() - p.x.count()) > small_kernels + squares;
}

class Gram {
 public:
  Gram(Rewriter& trace, const Match<Convolution>& product, const Match<BatchNormTraining>& norm)
      : trace_(trace), product_(product), norm_(norm), x_(product.inputs[0]), w_(product.inputs[1]) {}

  void apply() {
    std::vector<StepId> readers = trace_.readers(product_.outputs[0]);
    std::erase(readers, norm_.id);
    const std::vector<StepId> gradients = readers.size() == 1 ? gradient_steps(readers[0]) : std::vector<StepId>{};
    const StepId last = gradients.empty() ? norm_.id : gradients.back();
    if (readers.empty() != gradients.empty() || !stays_between(trace_, x_.buffer, product_.id, norm_.id) ||
        !stays_between(trace_, w_.buffer, product_.id, last)) {
      return;
    }
    if (trace_.replace({norm_.id}, [&](Draft& draft) { forward(draft); }) && !gradients.empty())
      trace_.replace(gradients, [&](Draft& draft) { backward(draft, gradients); });
  }

 private:
  /// The norm's gradient and then the convolution's, or nothing if they are not just that.
  [[nodiscard]] std::vector<StepId> gradient_steps(StepId id) const {
    const auto norm = trace_.as<BatchNormBackward>(id);
    if (!norm || !same_value(norm->inputs[1], product_.outputs[0]) || !same_value(norm->inputs[4], norm_.outputs[2]) ||
        !trace_.is_temporary(norm->outputs[0]) || !trace_.producer<Op>(norm->outputs[0])) {
      return {};
    }
    std::vector<StepId> steps{id};
    for (const StepId reader : trace_.readers(norm->outputs[0])) {
      const auto pass = trace_.as<Convolution>(reader);
      if (!pass || pass->op.pass == Convolution::Pass::forward || !is_pixel_product(*pass) ||
          !same_value(pass->inputs[0], norm->outputs[0]) ||
          !same_value(pass->inputs[1], pass->op.pass == Convolution::Pass::backward_data ? w_ : x_) ||
          !stays_between(trace_, x_.buffer, product_.id, reader)) {
        return {};
      }
      steps.push_back(reader);
    }
    return steps;
  }

  void forward(Draft& draft) {
    const Tensors in = draft[norm_.inputs];
    const Tensor x = pixel_rows(draft[x_]);
    const Tensor w = pixel_rows(draft[w_]);
    const DType wide = compute_type(x.dtype());
    const Tensor x_mean = x.to(wide).mean(0);
    const Tensor centred = (x - x_mean).to(x.dtype());
    const Tensor spread = matmul(w.to(wide), wide_product(centred.t(), centred));
    const Tensor deviation = ((spread * w).sum(1) / x.size(0)).relu().sqrt();
    const Tensor mean = (w * x_mean).sum(1);
    const Tensor inverse_std = inverse_spread(deviation, norm_.op.eps);
    track_statistics(norm_.op, in, mean, deviation);

    const Tensor y =
        pointwise(Function::multiply_add,
                  {matmul(centred, w.t()), in[BatchNormInputs::scale] * inverse_std, in[BatchNormInputs::shift]});
    draft.define(norm_.outputs[0], as_images(y.to(x.dtype()), product_.op.shape));
    draft.define(norm_.outputs[1], mean);
    draft.define(norm_.outputs[2], inverse_std);
    centred_ = draft.keep(centred);
    spread_ = draft.keep(spread);
  }

  void backward(Draft& draft, const std::vector<StepId>& steps) const {
    const Step& norm = trace_.step(steps[0]);
    const Tensor dy = pixel_rows(draft[norm.inputs[0]]);
    const Tensor x = draft[centred_];
    const Tensor w = pixel_rows(draft[w_]);
    const Tensor inverse_std = draft[norm.inputs[4]].unsqueeze(1);
    const Tensor scale = draft[norm.inputs[2]].unsqueeze(1) * inverse_std;

    const Tensor dbias = dy.to(scale.dtype()).sum(0).unsqueeze(1);
    const Tensor crossed = wide_product(dy.t(), x);
    const Tensor dweight = (crossed * w).sum(1, {.keepdim = true}) * inverse_std;
    const Tensor slope = dweight / x.size(0) * scale * inverse_std;
    draft.define(norm.outputs[1], dweight.flatten());
    draft.define(norm.outputs[2], dbias.flatten());
    for (const StepId id : std::span{steps}.subspan(1)) {
      const Value& result = trace_.step(id).outputs[0];
      Tensor rows;
      if (trace_.as<Convolution>(id)->op.pass == Convolution::Pass::backward_filter) {
        rows = (scale * crossed) - (slope * draft[spread_]);
      } else {
        const Tensor folded = (scale * w).to(w.dtype());
        const Tensor level = (dbias * folded).sum(0) / x.size(0);
        const Tensor back = matmul(w.t(), (slope * w).to(w.dtype()));
        rows = matmul(dy, folded) - level;
        rows = rows - matmul(x, back);
      }
      draft.define(result, as_images(rows.to(w.dtype()), result.layout.shape));
    }
  }

  Rewriter& trace_;
  const Match<Convolution>& product_;
  const Match<BatchNormTraining>& norm_;
  const Value& x_;
  const Value& w_;
  Value centred_;
  Value spread_;  ///< w x' x, of the centred x.
};

}  // namespace

void normalise_by_gram(Rewriter& trace) {
  trace.for_each<BatchNormTraining>([&](const Match<BatchNormTraining>& norm) {
    const Value& y = norm.inputs[BatchNormInputs::image];
    const auto product = trace.producer<Convolution>(y);
    if (product && product->op.pass == Convolution::Pass::forward && is_pixel_product(*product) &&
        same_value(product->outputs[0], y) && trace.is_temporary(y) &&
        trace.pays(gains_by_gram(problem_of(*product)))) {
      Gram{trace, *product, norm}.apply();
    }
  });
}

}  // namespace autograd::detail::passes
