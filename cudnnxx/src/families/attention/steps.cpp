// The steps before and after one of cuDNN's attention engines.

#include <algorithm>
#include <bit>

#include "families/attention/fill.hpp"
#include "families/attention/passes.hpp"
#include "generator/steps.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::attention {

namespace {

/// The engines skip a sequence of length 0, so its part of each output would keep what the memory held. So would its
/// part of the products that the backward pass adds up from the workspace.
void clear_for_empty_sequences(Sequence& sequence, const Kernel& kernel, std::size_t engine_workspace) {
  const Attention& a = kernel.given;
  const auto clear_slot = [&](std::size_t index) { sequence.add(clear(*layout_in(a, index)), {{.slot = index}}); };
  if (a.features.paged && !a.features.ragged && a.q.dim(axis::length) == 1)
    return;  // decoding is too short to pay for it
  if (kernel.pass != Pass::backward) return clear_slot(slot::y);
  clear_slot(slot::dk);
  clear_slot(slot::dv);
  if (!kernel.accumulates_dq || a.features.ragged) clear_slot(slot::dq);
  const bool grouped = std::min(a.k.dim(axis::heads), a.v.dim(axis::heads)) < a.q.dim(axis::heads);
  if (grouped || !kernel.accumulates_dq) sequence.add(clear_workspace(engine_workspace), {});
}

/// Operands: log_sum_exp, and a copy with 0 for each query that sees no key. The backward kernels for Ampere subtract
/// it from scores of minus infinity, and add the NaN that comes of its true value to dq.
SharedExecutable finite_log_sum_exp(const Attention& attention, const Target& target) {
  const std::vector<Slot> slots{{"given", attention.log_sum_exp()}, {"finite", attention.log_sum_exp(), Use::write}};
  const generator::Term finite =
      generator::arithmetic("fabsf(a) < infinity() ? a : 0", {generator::operand(0, slots[0])}, generator::exact);
  return generator::kernels_for({{finite, generator::operand(1, slots[1])}}, slots, target);
}

/// One of our own kernels in the making, with the operands that it has named so far.
class OwnKernel {
 public:
  generator::Term read(const Ref& ref, const Layout& layout) { return add(ref, layout, Use::read); }
  void write(const Ref& ref, const Layout& layout, const generator::Term& value) {
    outputs_.push_back({generator::convert(layout.type(), value), add(ref, layout, Use::write)});
  }
  void append_to(Sequence& sequence, const Target& target) const {
    sequence.add(generator::kernels_for(outputs_, slots_, target), refs_);
  }

 private:
  generator::Term add(const Ref& ref, const Layout& layout, Use use) {
    refs_.push_back(ref);
    slots_.push_back({"", layout, use});
    return generator::operand(slots_.size() - 1, slots_.back());
  }

  std::vector<Ref> refs_;
  std::vector<Slot> slots_;
  std::vector<generator::Output> outputs_;
};

/// From offsets in tokens, the lengths and the starts in elements that cuDNN takes. Whatever the offsets hold, each
/// sequence stays within its tensor and its limit.
OwnKernel measure_sequences(const Kernel& kernel, const std::vector<Ref>& operands) {
  OwnKernel own;
  const auto layout = [&](std::size_t index) { return *layout_in(kernel.attention, index); };
  using Tensors = std::initializer_list<std::pair<std::size_t, std::size_t>>;
  const auto measure = [&](std::size_t offsets, std::size_t lengths, Tensors tensors) {
    const std::size_t first = tensors.begin()->first;
    const auto within = [](std::string_view x, std::int64_t most) {
      return fmt::format("({0} < 0 ? 0 : {0} > {1} ? {1} : {0})", x, most);
    };
    const generator::Term token =
        generator::map(CUDNN_DATA_INT64, within("a", layout_in(kernel.given, first)->dim(axis::length)),
                       {own.read(operands[offsets], layout(offsets))}, generator::exact);
    own.write(operands[lengths], layout(lengths),
              gather(layout(lengths), generator::Fold::none, {}, within("b - a", layout(first).dim(axis::length)),
                     {{token, {"i0", "", "", ""}}, {token, {"i0+1", "", "", ""}}}));
    for (const auto& [tensor, starts] : tensors) {
      const std::string formula = fmt::format("a * {}LL", layout(tensor).strides()[axis::length]);
      own.write(operands[starts], layout(starts), generator::map(CUDNN_DATA_INT64, formula, {token}, generator::exact));
    }
  };
  measure(slot::q_offsets, slot::q_lengths, {{slot::q, slot::q_starts}, {slot::y, slot::y_starts}});
  if (!kernel.given.features.paged) {
    measure(slot::kv_offsets, slot::kv_lengths, {{slot::k, slot::k_starts}, {slot::v, slot::v_starts}});
  }
  return own;
}

/// Turns the results of an attention without sinks into those with them: the keys keep their share of the larger sum.
OwnKernel weigh_sinks(const Kernel& kernel, const Ref& without_sinks) {
  const Attention& a = kernel.given;
  OwnKernel own;
  const generator::Term keys = own.read(without_sinks, a.log_sum_exp());
  const generator::Term sinks = own.read({.slot = slot::sinks}, *layout_in(a, slot::sinks));
  const generator::Term y = own.read({.slot = slot::y}, a.output());
  own.write({.slot = slot::y}, a.output(),
            generator::arithmetic("a == 0 ? 0 : a / (1 + expf(c - b))", {y, keys, sinks}));
  if (kernel.pass == Pass::training) {
    own.write({.slot = slot::log_sum_exp}, a.log_sum_exp(),
              generator::arithmetic("fmaxf(a, b) + log1pf(expf(-fabsf(a - b)))", {keys, sinks}));
  }
  return own;
}

}  // namespace

SharedExecutable complete(const Kernel& kernel, const Target& target, SharedExecutable engine) {
  const Attention& a = kernel.attention;
  const auto sequence = std::make_shared<Sequence>();
  std::vector<Ref> operands = Ref::to_slots(slot::given);
  operands.resize(slot::count);
  const auto temporary = [&](std::size_t index) {
    return operands[index] = sequence->temporary(layout_in(a, index)->size_bytes());
  };
  const auto fill_lengths = [&](std::size_t index, const Layout& tensor) {
    sequence->add(fill(static_cast<std::int32_t>(tensor.dim(axis::length)), tensor.dim(axis::batch)),
                  {temporary(index)});
  };

  if (a.features.ragged) {
    for (const std::size_t i : {slot::q_lengths, slot::q_starts, slot::y_starts}) temporary(i);
    if (!a.features.paged) {
      for (const std::size_t i : {slot::kv_lengths, slot::k_starts, slot::v_starts}) temporary(i);
    }
    measure_sequences(kernel, operands).append_to(*sequence, target);
  }
  if (kernel.full_lengths) {
    fill_lengths(slot::q_lengths, a.q);
    operands[slot::kv_lengths] = operands[slot::q_lengths];
    if (a.q.dim(axis::length) != a.k.dim(axis::length)) fill_lengths(slot::kv_lengths, a.k);
  } else if (a.features.padding) {
    clear_for_empty_sequences(*sequence, kernel, engine->workspace_size());
    if (kernel.accumulates_dq) {
      sequence->add(finite_log_sum_exp(a, target), {{.slot = slot::log_sum_exp}, temporary(slot::log_sum_exp)});
    }
  }
  if (is_float8(a.q.type())) {
    // The weights are at most 1, and this is the largest power of two that every FP8 holds.
    constexpr float weight_scale = 256;
    sequence->add(fill(std::bit_cast<std::int32_t>(weight_scale), 1), {temporary(slot::weight_scale)});
    sequence->add(fill(std::bit_cast<std::int32_t>(1 / weight_scale), 1), {temporary(slot::weight_descale)});
    sequence->add(zero(sizeof(float)), {operands[slot::y_amax]});
    temporary(slot::weight_amax);
  }
  if (kernel.pass == Pass::backward) temporary(slot::row_sums);
  if (kernel.pass == Pass::backward && a.features.sinks) {
    sequence->add(zero(layout_in(a, slot::dsinks)->size_bytes()), {operands[slot::dsinks]});
  }
  if (kernel.accumulates_dq) temporary(slot::dq_sums);
  if (kernel.defers_sinks) temporary(slot::log_sum_exp);
  sequence->add(std::move(engine), operands);
  if (kernel.defers_sinks) weigh_sinks(kernel, operands[slot::log_sum_exp]).append_to(*sequence, target);
  return sequence;
}

}  // namespace cudnnxx::detail::attention
