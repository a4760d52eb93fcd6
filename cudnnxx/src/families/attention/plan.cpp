// Turns a pass of attention into a Problem.

#include <algorithm>

#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "families/attention/passes.hpp"
#include "planner/planner.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail {

namespace attention {

namespace {

std::optional<Layout> values(bool present, cudnnDataType_t type, std::int64_t count) {
  if (!present) return std::nullopt;
  return packed(type, Order::channels_first, {count, 1, 1, 1}, Alignment{size_of(type)});
}

/// Gives a search and a check sequences about as long as there is room for, and pages from all over the pool.
void add_samples(std::vector<Slot>& slots, const Kernel& kernel) {
  const Attention& a = kernel.attention;
  slots[slot::q_lengths].sample = a.q.dim(axis::length);
  slots[slot::kv_lengths].sample = a.k.dim(axis::length);
  slots[slot::page_table].rises_to = kernel.given.k.dim(axis::batch) - 1;
  slots[slot::q_offsets].rises_to = kernel.given.q.dim(axis::length);
  slots[slot::kv_offsets].rises_to = kernel.given.k.dim(axis::length);
}

bool has_slot(Pass pass, std::size_t index) {
  if (pass == Pass::backward) return true;
  const std::size_t last = pass == Pass::training ? slot::log_sum_exp : slot::y;
  return index <= last || (index > slot::dbias && index != slot::dsinks);
}

bool writes(Pass pass, std::size_t index) {
  if (pass == Pass::backward) return (index > slot::dy && index <= slot::dbias) || index == slot::dsinks;
  return index == slot::y || index == slot::log_sum_exp || index == slot::y_amax;
}

std::vector<Slot> slots_for(const Kernel& kernel) {
  // clang-format off
  constexpr std::array<const char*, slot::given> names{
      "q", "k", "v", "bias", "q_lengths", "kv_lengths", "y",
      "seed", "offset", "log_sum_exp",
      "dy", "dq", "dk", "dv", "dbias",
      "sinks", "page_table", "q_offsets", "kv_offsets", "dsinks",
      "q_descale", "k_descale", "v_descale", "y_scale", "y_amax"};
  // clang-format on
  // An operand that the pass or the features lack is never present, and a search need not allocate it.
  const Layout unused = packed(kernel.given.q.type(), Order::channels_first, {1});
  std::vector<Slot> slots;
  for (std::size_t i = 0; i < slot::given; ++i) {
    const auto layout = has_slot(kernel.pass, i) ? layout_in(kernel.given, i) : std::nullopt;
    slots.push_back({names.at(i), layout.value_or(unused), writes(kernel.pass, i) ? Use::write : Use::read});
  }
  // With more values, their rows or their last one would be taken for something else.
  for (const std::size_t i : {slot::page_table, slot::q_offsets, slot::kv_offsets}) slots[i].is_exact = true;
  add_samples(slots, kernel);
  return slots;
}

void add_engines(std::vector<Candidate>& candidates, const Kernel& kernel, const Target& target) {
  const auto list = [&] { return graph_engines(kernel, target); };
  for (Candidate& candidate : vetted(AttentionCall{static_cast<const AttentionCall&>(kernel)}, target, list)) {
    if (kernel.pass == Pass::backward && !kernel.accumulates_dq) candidate.name += ":ordered";
    candidate.numerics.nondeterministic |=
        kernel.accumulates_dq || (kernel.pass == Pass::backward && kernel.attention.features.sinks);
    candidates.push_back(wrapped(std::move(candidate), std::bind_front(complete, kernel, target)));
  }
}

bool can_be_checked(const Kernel& kernel) {
  const Attention& a = kernel.attention;
  const bool has_blind_queries =
      a.options.causal == Causal::bottom_right && a.q.dim(axis::length) > a.k.dim(axis::length);
  const bool alters_weights =
      a.features.dropout || a.options.window || a.options.soft_cap || kernel.given.features.sinks;
  return !has_blind_queries && !alters_weights && !a.sequences && !is_float8(a.q.type());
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
  const std::int64_t count = attention.sequences ? attention.sequences->count : attention.q.dim(axis::batch);
  const bool ragged_keys = features.ragged && !features.paged;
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
    case slot::kv_lengths: return values(features.padding || features.paged, CUDNN_DATA_INT32, count);
    case slot::sinks:
    case slot::dsinks:
      if (!features.sinks) return std::nullopt;
      return packed(CUDNN_DATA_FLOAT, Order::channels_first, {1, attention.q.dim(axis::heads), 1, 1},
                    Alignment{sizeof(float)});
    case slot::page_table: return features.paged ? std::optional{attention.page_table()} : std::nullopt;
    case slot::q_offsets: return values(features.ragged, CUDNN_DATA_INT32, count + 1);
    case slot::kv_offsets: return values(ragged_keys, CUDNN_DATA_INT32, count + 1);
    case slot::q_starts:
    case slot::y_starts: return values(features.ragged, CUDNN_DATA_INT64, count + 1);
    case slot::k_starts:
    case slot::v_starts: return values(ragged_keys, CUDNN_DATA_INT64, count + 1);
    case slot::q_descale:
    case slot::k_descale:
    case slot::v_descale:
    case slot::y_scale:
    case slot::y_amax:
    case slot::weight_scale:
    case slot::weight_descale:
    case slot::weight_amax: return values(is_float8(attention.q.type()), CUDNN_DATA_FLOAT, 1);
    case slot::seed:
    case slot::offset: return values(features.dropout, CUDNN_DATA_INT64, 1);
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
                  slots_for(kernel), [kernel](const Target& target, Search) { return candidates_for(kernel, target); }};
  if (can_be_checked(kernel)) problem.make_check = std::bind_front(check_of, kernel, problem.slots);
  return problem;
}

}  // namespace attention

SharedPlan plan_attention(HandleView handle, AttentionPass pass, const Attention& attention, const Policy& policy) {
  return make_plan(handle, attention::problem_for(pass, attention), policy);
}

}  // namespace cudnnxx::detail
