// Turns a pass of attention into a Problem.

#include <algorithm>

#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "families/attention/fill.hpp"
#include "families/attention/passes.hpp"
#include "generator/steps.hpp"
#include "planner/planner.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail {

namespace attention {

namespace {

constexpr std::size_t slot_count(Pass pass) noexcept {
  if (pass == Pass::backward) return slot::dbias + 1;
  return pass == Pass::training ? slot::log_sum_exp + 1 : slot::y + 1;
}

std::optional<Layout> integers(bool present, cudnnDataType_t type, std::int64_t count) {
  if (!present) return std::nullopt;
  return packed(type, Order::channels_first, {count, 1, 1, 1}, Alignment{size_of(type)});
}

std::vector<Slot> slots_for(Pass pass, const Attention& attention) {
  constexpr std::array names{"q",      "k",           "v",  "bias", "q_lengths", "kv_lengths", "y",    "seed",
                             "offset", "log_sum_exp", "dy", "dq",   "dk",        "dv",         "dbias"};
  // An operand that the features lack is never present, and a search need not allocate it.
  const Layout unused = packed(attention.q.type(), Order::channels_first, {1});
  std::vector<Slot> slots;
  for (std::size_t i = 0; i < slot_count(pass); ++i) {
    const bool written = pass == Pass::backward ? i > slot::dy : i == slot::y || i == slot::log_sum_exp;
    slots.push_back({names.at(i), layout_in(attention, i).value_or(unused), written ? Use::write : Use::read});
  }
  slots[slot::q_lengths].sample = attention.q.dim(axis::length);
  slots[slot::kv_lengths].sample = attention.k.dim(axis::length);
  return slots;
}

/// The engines skip a sequence of length 0, so its part of each output would keep what the memory held. So would its
/// part of the products that the backward pass adds up from the workspace.
void clear_for_empty_sequences(Sequence& sequence, const Kernel& kernel, std::size_t engine_workspace) {
  const Attention& a = kernel.attention;
  const auto clear_slot = [&](std::size_t index) { sequence.add(clear(*layout_in(a, index)), {{.slot = index}}); };
  if (kernel.pass != Pass::backward) return clear_slot(slot::y);
  clear_slot(slot::dk);
  clear_slot(slot::dv);
  if (!kernel.accumulates_dq) clear_slot(slot::dq);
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

/// The engine, after what must be done for it, and with what it needs beyond the caller's operands.
SharedExecutable complete(const Kernel& kernel, const Target& target, SharedExecutable engine) {
  const auto sequence = std::make_shared<Sequence>();
  const auto temporary = [&](std::size_t index) {
    return sequence->temporary(layout_in(kernel.attention, index)->size_bytes());
  };
  const auto full_lengths = [&](const Layout& tensor) {
    const Ref lengths = temporary(slot::q_lengths);
    sequence->add(fill(static_cast<std::int32_t>(tensor.dim(axis::length)), tensor.dim(axis::batch)), {lengths});
    return lengths;
  };

  std::vector<Ref> operands = Ref::to_slots(slot_count(kernel.pass));
  if (kernel.full_lengths) {
    const Attention& attention = kernel.attention;
    const bool same = attention.q.dim(axis::length) == attention.k.dim(axis::length);
    operands[slot::q_lengths] = full_lengths(attention.q);
    operands[slot::kv_lengths] = same ? operands[slot::q_lengths] : full_lengths(attention.k);
  } else if (kernel.attention.features.padding) {
    clear_for_empty_sequences(*sequence, kernel, engine->workspace_size());
    if (kernel.accumulates_dq) {
      operands[slot::log_sum_exp] = temporary(slot::log_sum_exp);
      sequence->add(finite_log_sum_exp(kernel.attention, target),
                    {{.slot = slot::log_sum_exp}, operands[slot::log_sum_exp]});
    }
  }
  if (kernel.pass == Pass::backward) operands.push_back(temporary(slot::row_sums));
  if (kernel.accumulates_dq) operands.push_back(temporary(slot::dq_sums));
  sequence->add(std::move(engine), std::move(operands));
  return sequence;
}

void add_engines(std::vector<Candidate>& candidates, const Kernel& kernel, const Target& target) {
  const auto list = [&] { return graph_engines(kernel, target); };
  for (Candidate& candidate : vetted(AttentionCall{static_cast<const AttentionCall&>(kernel)}, target, list)) {
    if (kernel.pass == Pass::backward && !kernel.accumulates_dq) candidate.name += ":ordered";
    candidate.numerics.nondeterministic |= kernel.accumulates_dq;
    candidates.push_back(wrapped(std::move(candidate), std::bind_front(complete, kernel, target)));
  }
}

std::vector<Candidate> candidates_for(Kernel kernel, const Target& target) {
  if (const auto reason = objection(kernel)) return {refusal(*reason)};
  std::vector<Candidate> candidates;
  if (kernel.pass == Pass::backward && !kernel.attention.features.bias_gradient) {
    kernel.accumulates_dq = true;
    add_engines(candidates, kernel, target);
    kernel.accumulates_dq = false;
  }
  add_engines(candidates, kernel, target);
  return candidates;
}

}  // namespace

std::optional<Layout> layout_in(const Attention& attention, std::size_t index) {
  const AttentionFeatures& features = attention.features;
  switch (index) {
    case slot::q:
    case slot::dq: return attention.q;
    case slot::k:
    case slot::dk: return attention.k;
    case slot::v:
    case slot::dv: return attention.v;
    case slot::y:
    case slot::dy: return attention.output();
    case slot::bias: return attention.bias;
    case slot::dbias: return features.bias_gradient ? attention.bias : std::nullopt;
    case slot::q_lengths:
    case slot::kv_lengths: return integers(features.padding, CUDNN_DATA_INT32, attention.q.dim(axis::batch));
    case slot::seed:
    case slot::offset: return integers(features.dropout, CUDNN_DATA_INT64, 1);
    case slot::log_sum_exp:
    case slot::row_sums: return attention.log_sum_exp();
    case slot::dq_sums: return packed(CUDNN_DATA_FLOAT, Order::channels_first, dims_of(attention.q));
    default: return std::nullopt;
  }
}

Problem problem_for(Pass pass, const Attention& attention) {
  constexpr std::array names{"inference", "training", "backward"};
  const Kernel kernel = kernel_for(pass, attention);
  Problem problem{fmt::format("{} {}", names.at(static_cast<std::size_t>(pass)), attention.to_string()),
                  slots_for(pass, attention),
                  [kernel](const Target& target, Search) { return candidates_for(kernel, target); }};
  const bool has_blind_queries =
      attention.options.causal == Causal::bottom_right && attention.q.dim(axis::length) > attention.k.dim(axis::length);
  if (!kernel.attention.features.dropout && !has_blind_queries)
    problem.make_check = std::bind_front(check_of, kernel, problem.slots);
  return problem;
}

}  // namespace attention

SharedPlan plan_attention(HandleView handle, AttentionPass pass, const Attention& attention, const Policy& policy) {
  return make_plan(handle, attention::problem_for(pass, attention), policy);
}

}  // namespace cudnnxx::detail
