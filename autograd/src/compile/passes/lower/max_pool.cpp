// A bias, a batch norm and a ReLU are monotone in each channel, so a max pooling after them can pick its winners from
// their input, and leave them only the winners to compute. Only winners get a gradient, so the sums over pixels need
// only those too. Neither their full-size output nor its gradient is ever written.
#include "autograd/math.hpp"
#include "compile/passes/lower/batch_norm.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/image/batch_norm.hpp"
#include "ops/image/images.hpp"
#include "ops/image/pooled_norm.hpp"
#include "ops/reduce/reduce.hpp"

namespace autograd::detail::passes {
namespace {

class EarlyPooling {
 public:
  EarlyPooling(Rewriter& trace, const Match<MaxPool>& pool)
      : trace_(trace), pool_(pool), y_(pool.inputs[0]), pooled_(pool.outputs[0]), winners_(pool.outputs[1]) {}

  void apply() {
    const auto relu = trace_.producer<Pointwise>(y_);
    has_relu_ = is_plain(trace_, relu, Function::relu) && same_value(relu->outputs[0], y_);
    const Value& linear = has_relu_ ? relu->inputs[0] : y_;
    const auto maker = trace_.producer<Op>(linear);
    // A dilated window can hold only padding, and its minus infinity must stay.
    const auto is_dilated = [](const kernels::Window& window) { return window.dilation != 1; };
    if (!maker || !same_value(maker->outputs[0], linear) || !trace_.is_temporary(y_) ||
        trace_.writers(pooled_).size() != 1 || std::ranges::any_of(pool_.op.shape.windows, is_dilated) ||
        (has_relu_ && !trace_.only_reader<Op>(linear)) || !find_gradients()) {
      return;
    }
    if (const auto norm = trace_.as<BatchNormTraining>(maker->id)) return before_norm(*norm);
    const auto add = trace_.as<Pointwise>(maker->id);
    const bool is_bias = add && add->op.function == Function::add && add->inputs.size() == 2 &&
                         same_layout(add->inputs[0].layout, y_.layout) &&
                         is_per_channel(add->inputs[1].layout, y_.layout) && stay(*maker, {0, 1});
    if (is_bias || has_relu_) before_bias(is_bias ? add->inputs : std::vector{linear});
  }

 private:
  /// Finds the gradients of the pooling and the ReLU. Says whether nothing else reads `y` and the winners.
  bool find_gradients() {
    if (const auto pool = trace_.only_reader<MaxPoolBackward>(winners_)) {
      const auto relu = trace_.only_reader<Pointwise>(pool->outputs[0]);
      backward_ = {pool->id};
      if (has_relu_) {
        if (!is_plain(trace_, relu, Function::relu_backward) || !same_value(relu->inputs[1], y_)) return false;
        backward_.push_back(relu->id);
      }
    }
    return trace_.readers(y_).size() == (backward_.size() == 2 ? 2 : 1) &&
           backward_.empty() == trace_.readers(winners_).empty();
  }

  /// Whether these inputs of `step` are the same when the pooling runs.
  [[nodiscard]] bool stay(const Match<Op>& step, std::initializer_list<std::size_t> inputs) const {
    return std::ranges::all_of(
        inputs, [&](std::size_t k) { return stays_between(trace_, step.inputs[k].buffer, step.id, pool_.id); });
  }

  void define_pooled(Draft& draft, const Tensor& values, const Tensor& winners) const {
    draft.define(pooled_, has_relu_ ? values.relu() : values);
    draft.define(winners_, winners);
  }

  /// The gradient of the winners, before the ReLU.
  Tensor gradient(Draft& draft) const {
    const Tensor dy = draft[trace_.step(backward_[0]).inputs[0]];
    return has_relu_ ? pointwise(Function::relu_backward, {dy, draft[pooled_]}) : dy;
  }

  /// `inputs` are the images, and perhaps a bias.
  void before_bias(const std::vector<Value>& inputs) {
    const bool is_replaced = trace_.replace({pool_.id}, [&](Draft& draft) {
      const Tensors results = apply_all(pool_.op, {draft[inputs[0]]});
      define_pooled(draft, inputs.size() > 1 ? results[0] + draft[inputs[1]] : results[0], results[1]);
    });
    if (!is_replaced || backward_.empty()) return;

    const Value& dx = trace_.step(backward_.back()).outputs[0];
    const Shape rows{1, dx.layout.numel() / dx.layout.shape[1], dx.layout.shape[1]};
    std::vector<StepId> sums = trace_.producer<Op>(dx) ? trace_.readers(dx) : std::vector<StepId>{};
    std::erase_if(sums, [&](StepId id) {
      const auto sum = trace_.as<Reduce>(id);
      return !sum || sum->op.kind != Reduce::Kind::sum || sum->inputs[0].layout.shape != rows;
    });
    std::vector<StepId> old = backward_;
    old.insert(old.end(), sums.begin(), sums.end());
    trace_.replace(old, [&](Draft& draft) {
      const Tensor dy = gradient(draft);
      for (const StepId id : sums) {
        const Match<Reduce> sum = *trace_.as<Reduce>(id);
        draft.define(sum.outputs[0], apply_one(sum.op, {pixel_rows(dy).unsqueeze(0)}));
      }
      draft.define(dx, apply_one(MaxPoolBackward{pool_.op.shape}, {packed_images(dy), draft[winners_]}));
    });
  }

  void before_norm(const Match<BatchNormTraining>& norm) {
    const Value& x = norm.inputs[0];
    if (!is_final_at(trace_, x, norm.id) || !stay(*trace_.as<Op>(norm.id), {1, 2})) return;
    if (!backward_.empty()) {
      const Value& g = trace_.step(backward_.back()).outputs[0];
      const auto last = trace_.only_reader<BatchNormBackward>(g);
      if (!last || !same_value(last->inputs[0], g) || !same_value(last->inputs[1], x)) return;
      backward_.push_back(last->id);
    }

    Value chosen;
    const bool is_replaced = trace_.replace({pool_.id}, [&](Draft& draft) {
      const Tensors in = draft[norm.inputs];
      const Tensors results = apply_all(MaxPoolBeforeAffine{pool_.op.shape}, {in[0], in[1]});
      define_pooled(draft, normalised(results[0], in[1], in[2], draft[norm.outputs[1]], draft[norm.outputs[2]]),
                    results[1]);
      chosen = draft.keep(results[0]);
    });
    if (!is_replaced || backward_.empty()) return;

    trace_.replace(backward_, [&](Draft& draft) {
      const Step& last = trace_.step(backward_.back());
      Tensors in = draft[last.inputs];
      in[0] = gradient(draft);
      in[1] = draft[chosen];
      const auto [dweight, dbias, k] = batch_norm_gradients(in, x.layout.numel() / x.layout.shape[1]);
      draft.define(last.outputs[0], apply_one(PooledChannelGradient{pool_.op.shape},
                                              {in[0], draft[winners_], draft[x], cat({k[0], k[1], k[2]})}));
      draft.define(last.outputs[1], dweight);
      draft.define(last.outputs[2], dbias);
    });
  }

  Rewriter& trace_;
  const Match<MaxPool>& pool_;
  const Value& y_;
  const Value& pooled_;
  const Value& winners_;
  bool has_relu_ = false;
  std::vector<StepId> backward_;  ///< From the pooling's gradient on.
};

}  // namespace

void pool_early(Rewriter& trace) {
  trace.for_each<MaxPool>([&](const Match<MaxPool>& pool) { EarlyPooling{trace, pool}.apply(); });
}

}  // namespace autograd::detail::passes
