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

/// Whatever the caller's lengths hold, those that cuDNN gets are within the tensors. A sequence with fewer than
/// `least_keys` gets no queries.
constexpr std::string_view cut_lengths = R"(
extern "C" __global__ void run(const int* given_queries, const int* given_keys, int* queries, int* keys,
                               long long count, long long most_queries, long long most_keys, long long least_keys) {
  const long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const long long length = within(given_keys[i], most_keys);
  queries[i] = length < least_keys ? 0 : within(given_queries[i], most_queries);
  keys[i] = length < least_keys ? least_keys : length;
})";

/// From offsets in tokens, the lengths and two tensors' starts in elements, which cuDNN takes. Whatever the offsets
/// hold, each sequence stays within its tensor and its limit. With no offsets, each has `even` tokens. The keys may be
/// absent.
constexpr std::string_view measure_sequences = R"(
void measure(const int* offsets, int* lengths, long long* a, long long* b, long long count, long long tokens,
             long long even, long long most, long long a_stride, long long b_stride) {
  const long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (a == nullptr || i > count) return;
  const auto start = [&](long long j) { return within(offsets != nullptr ? offsets[j] : j * even, tokens); };
  a[i] = start(i) * a_stride;
  b[i] = start(i) * b_stride;
  if (i < count) lengths[i] = within(start(i + 1) - start(i), most);
}
extern "C" __global__ void run(const int* q_offsets, int* queries, long long* q, long long* y,
                               const int* kv_offsets, int* keys, long long* k, long long* v, long long count,
                               long long batch, long long q_length, long long most_queries, long long q_stride,
                               long long y_stride, long long kv_length, long long most_keys, long long k_stride,
                               long long v_stride) {
  measure(q_offsets, queries, q, y, count, batch * q_length, q_length, most_queries, q_stride, y_stride);
  measure(kv_offsets, keys, k, v, count, batch * kv_length, kv_length, most_keys, k_stride, v_stride);
})";

/// One of the two above, with a thread for each sequence and one more. The first size is their count.
SharedExecutable for_each_sequence(std::string_view source, const std::vector<std::int64_t>& sizes,
                                   const Target& target) {
  constexpr std::string_view within =
      "long long within(long long x, long long most) { return x < 0 ? 0 : x > most ? most : x; }";
  return generator::written_kernel(fmt::format("{}{}", within, source), sizes[0] + 1, sizes, target);
}

/// Turns the results of an attention without sinks into those with them: the keys keep their share of the larger sum.
/// Operands: the log_sum_exp without them, the sinks, y, and in training the log_sum_exp with them.
SharedExecutable weigh_sinks(const Kernel& kernel, const Target& target) {
  const Attention& a = kernel.given;
  const std::vector<Slot> slots{{"keys", a.log_sum_exp()},
                                {"sinks", *layout_in(a, slot::sinks)},
                                {"y", a.output(), Use::write},
                                {"all", a.log_sum_exp(), Use::write}};
  const auto operand = [&](std::size_t index) { return generator::operand(index, slots[index]); };
  const generator::Term keys = operand(0), sinks = operand(1), y = operand(2);
  std::vector outputs{blended(generator::arithmetic("a == 0 ? 0 : a / (1 + expf(c - b))", {y, keys, sinks}), y, {})};
  if (kernel.pass == Pass::training) {
    outputs.push_back({generator::arithmetic("fmaxf(a, b) + log1pf(expf(-fabsf(a - b)))", {keys, sinks}), operand(3)});
  }
  return generator::kernels_for(outputs, slots, target);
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
  const std::int64_t count = a.q.dim(axis::batch), queries = a.q.dim(axis::length), keys = a.k.dim(axis::length);
  const auto fill_lengths = [&](std::size_t index, std::int64_t length) {
    sequence->add(fill(static_cast<std::int32_t>(length), count), {temporary(index)});
  };

  if (a.features.ragged) {
    std::vector refs{operands[slot::q_offsets], temporary(slot::q_lengths), temporary(slot::q_starts),
                     temporary(slot::y_starts)};
    if (!a.features.paged) {
      refs.insert(refs.end(), {operands[slot::kv_offsets], temporary(slot::kv_lengths), temporary(slot::k_starts),
                               temporary(slot::v_starts)});
    }
    refs.resize(8);
    const auto stride = [](const Layout& x) { return x.strides()[axis::length]; };
    sequence->add(for_each_sequence(
                      measure_sequences,
                      {count, kernel.given.q.dim(axis::batch), kernel.given.q.dim(axis::length), queries, stride(a.q),
                       stride(a.output()), kernel.given.k.dim(axis::length), keys, stride(a.k), stride(a.v)},
                      target),
                  refs);
  } else if (kernel.given.features.padding) {
    // Hopper's kernel for FP8 never ends if queries have no key (github.com/NVIDIA/cudnn-frontend/pull/1069).
    const std::int64_t least_keys = is_float8(a.q.type()) ? 1 : 0;
    const std::vector refs{operands[slot::q_lengths], operands[slot::kv_lengths], temporary(slot::q_lengths),
                           temporary(slot::kv_lengths)};
    sequence->add(for_each_sequence(cut_lengths, {count, queries, keys, least_keys}, target), refs);
  }
  if (kernel.full_lengths) {
    fill_lengths(slot::q_lengths, queries);
    operands[slot::kv_lengths] = operands[slot::q_lengths];
    if (queries != keys) fill_lengths(slot::kv_lengths, keys);
  } else if (kernel.given.features.padding || kernel.given.sequences) {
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
  if (kernel.defers_sinks) {
    sequence->add(weigh_sinks(kernel, target),
                  {operands[slot::log_sum_exp], {.slot = slot::sinks}, {.slot = slot::y}, {.slot = slot::log_sum_exp}});
  }
  return sequence;
}

}  // namespace cudnnxx::detail::attention
