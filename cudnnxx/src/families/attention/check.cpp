// Attention by its definition, for `Policy::verify`.

#include "generator/check.hpp"

#include "base/layouts.hpp"
#include "families/attention/passes.hpp"

namespace cudnnxx::detail::attention {

namespace {

using generator::Fold;
using generator::Term;

Layout floats(const generator::Extents& dims) { return packed(CUDNN_DATA_FLOAT, Order::channels_first, dims); }

/// The head of x that each of `heads` query heads reads.
std::string head_of(const Term& x, std::int64_t heads) { return fmt::format("i1/{}", heads / x->dims[axis::heads]); }

/// Each row of a times each row of b.
Term row_products(const Term& a, const Term& b) {
  const auto& d = a->dims;
  return gather(floats({d[0], d[1], d[2], b->dims[axis::length]}), Fold::sum, {d[3]}, "a * b",
                {{a, {"", "", "", "r0"}}, {b, {"", head_of(b, d[1]), "i3", "r0"}}});
}

/// An engine may skip what the mask hides, so that adds nothing even if it is NaN.
constexpr const char* weighted = "a == 0 ? 0 : a * b";

Term over_keys(const Term& weights, const Term& x) {
  const auto& d = weights->dims;
  return gather(floats({d[0], d[1], d[2], x->dims[3]}), Fold::sum, {d[3]}, weighted,
                {{convert(x->type, weights), {"", "", "", "r0"}}, {x, {"", head_of(x, d[1]), "r0", ""}}});
}

/// Also over the query heads that share a head of `result`.
Term over_queries(const Term& weights, const Term& x, const Term& result) {
  const std::int64_t group = x->dims[axis::heads] / result->dims[axis::heads];
  generator::Extents dims = result->dims;
  dims[axis::heads] = x->dims[axis::heads];
  const Term by_head = gather(floats(dims), Fold::sum, {x->dims[axis::length]}, weighted,
                              {{convert(x->type, weights), {"", "", "r0", "i2"}}, {x, {"", "", "r0", ""}}});
  return gather(floats(result->dims), Fold::sum, {group}, "a",
                {{convert(x->type, by_head), {"", fmt::format("i1*{}+r0", group), "", ""}}});
}

Term exponential(const Term& x) { return generator::arithmetic("expf(a)", {x}, {0x1p-14, 0x1p-125}); }

}  // namespace

// A check's sequences all have their full lengths, so the padding mask hides nothing.
Check check_of(const Kernel& kernel, const std::vector<Slot>& slots, const Target& target) {
  const Attention& a = kernel.attention;
  const auto operand = [&](std::size_t index) { return generator::operand(index, slots[index]); };
  std::vector<generator::Output> outputs;
  const auto write = [&](std::size_t index, const Term& value) {
    outputs.push_back(blended(value, operand(index), {}));
  };

  Term scores = row_products(operand(slot::q), operand(slot::k)) * a.scale();
  if (a.bias) scores = scores + operand(slot::bias);
  const std::int64_t ahead = a.options.causal == Causal::bottom_right ? scores->dims[3] - scores->dims[2] : 0;
  const Term seen = generator::tabulate(floats(scores->dims),
                                        a.options.causal == Causal::none ? "1" : fmt::format("i3 <= i2 + {}", ahead));
  const auto masked = [&](const Term& x, std::string_view hidden) {
    return generator::arithmetic(fmt::format("b != 0 ? a : {}", hidden), {x, seen}, generator::exact);
  };
  const Layout rows = a.log_sum_exp();

  if (kernel.pass != Pass::backward) {
    scores = masked(scores, "-infinity()");
    const Term largest = reduce(Fold::max, scores, rows.dims());
    const Term powers = exponential(scores - largest);
    const Term sum = reduce(Fold::sum, powers, rows.dims());
    write(slot::y, generator::arithmetic("a / b", {over_keys(powers, operand(slot::v)), sum}));
    if (kernel.pass == Pass::training) {
      write(slot::log_sum_exp, largest + generator::arithmetic("logf(a)", {sum}, {0x1p-14, 0x1p-14}));
    }
  } else {
    const Term dy = operand(slot::dy);
    const Term weights = masked(exponential(scores - operand(slot::log_sum_exp)), "0");
    const Term row_sums = reduce(Fold::sum, dy * operand(slot::y), rows.dims());
    const Term gradient = masked(weights * (row_products(dy, operand(slot::v)) - row_sums), "0");
    write(slot::dq, over_keys(gradient * a.scale(), operand(slot::k)));
    write(slot::dk, over_queries(gradient * a.scale(), operand(slot::q), operand(slot::dk)));
    write(slot::dv, over_queries(weights, dy, operand(slot::dv)));
    // No long sum hides a term's roundings here: of its weight, of it times the scale and over it again, and of the
    // sum so far.
    const auto roundings = dy->type == CUDNN_DATA_HALF ? generator::Tolerance{4 * 0x1p-11, 0x1p-20}
                                                       : generator::Tolerance{4 * 0x1p-8, 0x1p-120};
    if (a.features.bias_gradient)
      write(slot::dbias, reduce(Fold::sum, generator::arithmetic("a", {gradient}, roundings), a.bias->dims()));
  }
  // The backward kernels take infinities for masks, which the other operands of a check would belie.
  std::vector checked = slots;
  for (Slot& each : checked) each.is_finite = kernel.pass == Pass::backward;
  return generator::checker(target, checked, outputs, true);
}

}  // namespace cudnnxx::detail::attention
