// The gradient of a slice is padded with zeros to the whole tensor, so n slices would cost n passes over all of it.
#include <functional>
#include <map>
#include <numeric>
#include <unordered_set>

#include "autograd/math.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "ops/shape/rearrange.hpp"

namespace autograd::detail::passes {
namespace {

Tensor sum_of(const Tensors& terms) { return std::accumulate(terms.begin() + 1, terms.end(), terms[0], std::plus{}); }

/// The terms of a tree of sums.
class Terms {
 public:
  /// The sums below `root` are added to `inner`.
  Terms(const Rewriter& trace, const Match<Pointwise>& root, std::unordered_set<StepId>& inner)
      : trace_(trace), root_(root), whole_(root.outputs[0].layout) {
    for (std::vector<StepId> sums{root.id}; !sums.empty();) {
      const StepId id = sums.back();
      sums.pop_back();
      for (const Value& term : trace.step(id).inputs) {
        const auto sum = trace.producer<Pointwise>(term);
        if (is_plain(trace, sum, Function::add) && same_value(sum->outputs[0], term) && trace.only_reader<Op>(term)) {
          sums.push_back(sum->id);
          inner.insert(sum->id);
        } else if (!take_part(term)) {
          others_.push_back(term);
          are_at_hand_ &= stays_between(trace, term.buffer, id, root.id);
        }
      }
    }
  }

  /// Whether the slices cover the whole. Many other terms would have to be kept for too long.
  [[nodiscard]] bool make_a_cat() const {
    std::int64_t start = 0;
    for (const auto& [first, parts] : parts_) {
      const std::int64_t length = parts[0].layout.shape[dim_];
      const auto differs = [&](const Value& part) { return part.layout.shape[dim_] != length; };
      if (first != start || std::ranges::any_of(parts, differs) || (step_ > 1 && length * step_ != whole_.shape[dim_]))
        return false;
      start += step_ > 1 ? 1 : length;
    }
    return parts_.size() > 1 && start == (step_ > 1 ? step_ : whole_.shape[dim_]) && others_.size() <= 2 &&
           are_at_hand_;
  }

  void join(Draft& draft) const {
    const Shape order = whole_.order();
    const std::int64_t dim = inverse(order)[dim_];
    Tensors slices;
    for (const auto& [first, parts] : parts_) slices.push_back(sum_of(draft[parts]).permute(order));
    Tensors terms = draft[others_];
    terms.push_back(
        (step_ > 1 ? stack(slices, dim + 1).flatten(dim, dim + 1) : cat(slices, dim)).permute(inverse(order)));
    draft.define(root_.outputs[0], sum_of(terms));
  }

 private:
  /// Whether `term` is a slice among zeros, cut as the others are.
  bool take_part(const Value& term) {
    const auto padding = trace_.producer<Surround>(term);
    if (!padding || padding->op.fill.real() != 0 || !same_value(padding->outputs[0], term)) return false;
    const Value& part = padding->inputs[0];
    const Region& region = padding->op.region;
    const std::int64_t dim = std::ranges::mismatch(region.shape, whole_.shape).in1 - region.shape.begin();
    if (dim == std::ssize(whole_.shape) || part.layout.numel() == 0 ||
        !std::equal(region.shape.begin() + dim + 1, region.shape.end(), whole_.shape.begin() + dim + 1) ||
        !stays_between(trace_, part.buffer, padding->id, root_.id) ||
        (!parts_.empty() && (dim != dim_ || region.steps[dim] != step_))) {
      return false;
    }
    dim_ = dim;
    step_ = region.steps[dim];
    parts_[region.starts[dim]].push_back(part);
    return true;
  }

  const Rewriter& trace_;
  const Match<Pointwise>& root_;
  const Layout& whole_;
  std::map<std::int64_t, std::vector<Value>> parts_;  ///< By where they start.
  std::vector<Value> others_;
  std::int64_t dim_ = 0;
  std::int64_t step_ = 1;
  bool are_at_hand_ = true;
};

}  // namespace

void join_slice_gradients(Rewriter& trace) {
  std::unordered_set<StepId> inner;
  for (std::vector<StepId> steps = trace.steps(); !steps.empty();) {
    const auto root = trace.as<Pointwise>(steps.back());
    steps.pop_back();
    if (!is_plain(trace, root, Function::add) || inner.contains(root->id)) continue;
    const Terms terms{trace, *root, inner};
    const StepId first = trace.newest() + 1;
    if (!terms.make_a_cat() || !trace.replace({root->id}, [&](Draft& draft) { terms.join(draft); })) continue;
    // The slices may have been sliced in their turn.
    for (StepId id = first; id <= trace.newest(); ++id) steps.push_back(id);
  }
}

}  // namespace autograd::detail::passes
