// What cuDNN makes of attention's graphs for a recorded H100. Its engines match a graph's exact form, so a wrong
// operation leaves the list empty.

#include <algorithm>

#include <cudnnxx/fp8.hpp>

#include "families/attention/passes.hpp"
#include "harness.hpp"
#include "planner/planner.hpp"
#include "profile.hpp"

using cx::AttentionDescriptor;
using cx::Causal;
using cx::half;
using cx::heads_first;
using Pass = cx::detail::AttentionPass;

namespace {

template <class Descriptor>
cx::detail::Problem problem(Pass pass, const Descriptor& attention) {
  return cx::detail::attention::problem_for(pass, cx::detail::Access::erased(attention));
}

std::vector<cx::detail::Candidate> engines(const cx::detail::Problem& problem) {
  auto candidates = problem.candidates(testing::recorded_h100(), cx::Search::heuristics);
  std::erase_if(candidates, [](const auto& candidate) { return !candidate.name.starts_with("eng"); });
  return candidates;
}

template <class Descriptor>
void check_refused(Pass pass, const Descriptor& attention, const std::string& reason) {
  const auto plan = [&] {
    return cx::detail::make_plan(testing::recorded_h100(), problem(pass, attention), cx::Policy{});
  };
  CHECK_THROWS_AS(plan(), cx::NotSupported);
  CHECK_THROWS_WITH(plan(), ContainsSubstring(reason));
}

}  // namespace

TEST_CASE("every combination of attention's features has engines", "[attention]") {
  const Pass pass = GENERATE(Pass::inference, Pass::training, Pass::backward);
  const Causal causal = GENERATE(Causal::none, Causal::top_left, Causal::bottom_right);
  const auto [length, kv_heads] = GENERATE(std::pair{128, 4}, std::pair{100, 2});
  const auto kv = cx::tokens_first<half>({2, kv_heads, 256, 64});
  const AttentionDescriptor plain{heads_first<half>({2, 4, length, 64}), kv, kv, {.causal = causal}};
  for (unsigned bits = 0; bits < 12; ++bits) {
    cx::detail::Attention attention = cx::detail::Access::erased(plain);
    attention.features = {
        .bias = bits >= 4, .bias_gradient = bits >= 8, .padding = bits % 4 >= 2, .dropout = bits % 2 == 1};
    if (attention.features.bias) attention.bias = cx::detail::layout_of(cx::attention_bias<half>({1, 4, length, 256}));
    if (attention.features.dropout) attention.options.dropout = 0.1;
    const auto lowered = cx::detail::attention::problem_for(pass, attention);
    INFO(lowered.description);
    CHECK_FALSE(engines(lowered).empty());
  }
}

TEST_CASE("attention's backward pass has fast engines first and repeatable ones after them", "[attention]") {
  const auto x = heads_first<half>({2, 4, 256, 64});
  const auto found = engines(problem(Pass::backward, AttentionDescriptor{x, x, x}));
  REQUIRE(found.size() >= 2);
  CHECK(found.front().numerics.nondeterministic);
  CHECK_FALSE(found.back().numerics.nondeterministic);
  for (const auto& engine : found) CHECK(std::ranges::count(found, engine.name, &cx::detail::Candidate::name) == 1);
}

TEST_CASE("what attention's engines cannot take is refused with the reason", "[attention]") {
  using Tensor = cx::AttentionTensor<half>;
  const Pass pass = GENERATE(Pass::inference, Pass::training, Pass::backward);
  const auto x = heads_first<half>({2, 4, 64, 64});
  const Tensor transposed{x.dims(), {16384, 4096, 1, 64}};
  const Tensor odd_rows{x.dims(), {20000, 5000, 65, 1}};
  const Tensor misaligned{x.dims(), x.strides(), cx::Alignment{4}};
  check_refused(pass, AttentionDescriptor{x, transposed, x}, "the last stride of k must be 1");
  check_refused(pass, AttentionDescriptor{x, x, odd_rows}, "strides of v must be multiples of 8");
  check_refused(pass, AttentionDescriptor{misaligned, x, x}, "q must be aligned to 16 bytes");
  check_refused(pass, AttentionDescriptor{x, x, x}.with_output(misaligned), "y must be aligned to 16 bytes");
  check_refused(pass, AttentionDescriptor{x, x, heads_first<half>({2, 4, 64, 12})},
                "head size of v must be a multiple");
  for (const auto& many : {heads_first<half>({65536, 1, 2, 8}), heads_first<half>({1, 65536, 2, 8})}) {
    check_refused(pass, AttentionDescriptor{many, many, many}, "at most 65535");
  }
  check_refused(pass, AttentionDescriptor{x, x, x, {.scale = -0.2}}, "the scale must be above 0");
  check_refused(pass, AttentionDescriptor{x, x, x, {.scale = 1e-60}}, "the scale must be above 0");
  check_refused(pass, AttentionDescriptor{x, x, x, transposed}, "the last stride of the bias must be 1");
  check_refused(pass, AttentionDescriptor{x, x, x, misaligned}, "the bias must be aligned");
}

TEST_CASE("what only attention's forward passes support is refused for backward", "[attention]") {
  using Learned = AttentionDescriptor<half, cx::AttentionFeatures{.bias = true, .bias_gradient = true}>;
  const auto check_forward_only = [](const auto& attention, const std::string& reason) {
    CHECK_FALSE(engines(problem(Pass::training, attention)).empty());
    check_refused(Pass::backward, attention, reason);
  };
  const auto x = heads_first<half>({2, 4, 64, 64});
  const auto wide = heads_first<half>({2, 4, 64, 264});
  check_forward_only(AttentionDescriptor{wide, wide, wide}, "head size");
  const auto huge = heads_first<half>({2, 4, 1 << 22, 64});
  check_forward_only(AttentionDescriptor{x, huge, huge}, "fewer than 2^31 elements");
  check_forward_only(Learned{x, x, x, cx::attention_bias<half>({2, 1, 1, 64})}, "a bias that all queries share");
  check_forward_only(Learned{x, x, x, cx::tokens_first<half>({2, 4, 64, 64})}, "only a packed bias");
}

TEST_CASE("what cuDNN lacks for pages, ragged batches and sinks is refused with the reason", "[attention]") {
  const auto q = cx::tokens_first<half>({1, 4, 1, 64});
  const auto odd_pages = cx::tokens_first<half>({9, 4, 24, 64});
  const auto by_head = heads_first<half>({1, 4, 90, 64});
  const cx::AttentionSequences<> one{1, 1, 90};
  check_refused(Pass::inference,
                AttentionDescriptor<half, cx::AttentionFeatures{.paged = true}>{q, odd_pages, odd_pages, one},
                "power of two");
  check_refused(Pass::inference,
                AttentionDescriptor<half, cx::AttentionFeatures{.ragged = true}>{q, by_head, by_head, one},
                "a ragged k must be tokens first");
  check_refused(Pass::backward, AttentionDescriptor<half, cx::AttentionFeatures{.sinks = true}>{q, by_head, by_head},
                "at least two queries");
}

TEST_CASE("the combinations that cuDNN's attention gets wrong are refused", "[attention]") {
  using Learned = AttentionDescriptor<half, cx::AttentionFeatures{.bias = true, .bias_gradient = true}>;
  const auto x = heads_first<half>({2, 4, 64, 64});
  check_refused(Pass::backward, Learned{x, x, x, x, {.soft_cap = 2}}, "a bias's gradient");
  check_refused(Pass::backward, Learned{x, x, x, x, {.causal = Causal::top_left, .window = 9}}, "a bias's gradient");
  using Sinking = AttentionDescriptor<half, cx::AttentionFeatures{.dropout = true, .sinks = true}>;
  check_refused(Pass::backward, Sinking{x, x, x, {.dropout = 0.1}}, "sinks comes out wrong with dropout");
  const auto narrow = heads_first<cx::float8_e4m3>({2, 4, 64, 64});
  check_refused(Pass::inference, AttentionDescriptor{narrow, narrow, narrow, {.soft_cap = 2}}, "with a soft cap");
  using Padded = AttentionDescriptor<cx::float8_e4m3, cx::AttentionFeatures{.padding = true}>;
  check_refused(Pass::inference, Padded{narrow, narrow, narrow, {.causal = Causal::top_left, .window = 9}}, "can hang");
}

TEST_CASE("each of attention's operands reaches the slot of its name", "[attention]") {
  // Their sizes tell the operands apart.
  const auto check = [](const cx::detail::Problem& lowered, const auto& operands, const std::string& expected) {
    const auto memory = cx::detail::Access::memory(operands);
    REQUIRE(memory.size() == lowered.slots.size());
    std::string found;
    for (std::size_t i = 0; i < memory.size(); ++i) {
      if (!memory[i].present) continue;
      const cx::detail::Slot& slot = lowered.slots[i];
      found += fmt::format("{}{}{} ", slot.name, slot.use == cx::detail::Use::write ? '>' : '<', memory[i].size);
    }
    CHECK(found == expected);
  };
  const auto of = []<class T>(T, std::size_t size) { return cx::DeviceSpan<T>{nullptr, size}; };
  const half h{};
  const auto x = cx::tokens_first<half>({1, 2, 16, 64});
  const cx::AttentionSequences<> one{1, 16, 16};

  constexpr cx::AttentionFeatures paged{.sinks = true, .paged = true, .ragged = true};
  const AttentionDescriptor<half, paged> serving{x, x, x, one};
  check(problem(Pass::inference, serving),
        cx::AttentionInferenceOperands<half, paged>{
            of(h, 1), of(h, 2), of(h, 3), {}, {}, of(0, 4), of(h, 5), of(0.F, 6), of(0, 7), of(0, 8)},
        "q<1 k<2 v<3 kv_lengths<4 y>5 sinks<6 page_table<7 q_offsets<8 ");
  check(
      problem(Pass::training, serving),
      cx::AttentionTrainingOperands<half, paged>{
          of(h, 1), of(h, 2), of(h, 3), {}, {}, of(0, 4), {}, {}, of(h, 5), of(0.F, 6), of(0.F, 7), of(0, 8), of(0, 9)},
      "q<1 k<2 v<3 kv_lengths<4 y>5 log_sum_exp>6 sinks<7 page_table<8 q_offsets<9 ");

  constexpr cx::AttentionFeatures ragged{.sinks = true, .ragged = true};
  check(problem(Pass::backward, AttentionDescriptor<half, ragged>{x, x, x, one}),
        cx::AttentionBackwardOperands<half, ragged>{of(h, 1),
                                                    of(h, 2),
                                                    of(h, 3),
                                                    {},
                                                    {},
                                                    {},
                                                    {},
                                                    {},
                                                    of(h, 4),
                                                    of(0.F, 5),
                                                    of(h, 6),
                                                    of(h, 7),
                                                    of(h, 8),
                                                    of(h, 9),
                                                    {},
                                                    of(0.F, 10),
                                                    of(0, 11),
                                                    of(0, 12),
                                                    of(0.F, 13)},
        "q<1 k<2 v<3 y<4 log_sum_exp<5 dy<6 dq>7 dk>8 dv>9 sinks<10 q_offsets<11 kv_offsets<12 dsinks>13 ");

  const cx::float8_e4m3 e{};
  const auto narrow = heads_first<cx::float8_e4m3>({2, 4, 64, 64});
  check(problem(Pass::inference, AttentionDescriptor{narrow, narrow, narrow}),
        cx::AttentionInferenceOperands<cx::float8_e4m3>{.q = of(e, 1),
                                                        .k = of(e, 2),
                                                        .v = of(e, 3),
                                                        .y = of(e, 4),
                                                        .q_descale = of(0.F, 5),
                                                        .k_descale = of(0.F, 6),
                                                        .v_descale = of(0.F, 7),
                                                        .y_scale = of(0.F, 8),
                                                        .y_amax = of(0.F, 9)},
        "q<1 k<2 v<3 y>4 q_descale<5 k_descale<6 v_descale<7 y_scale<8 y_amax>9 ");
}

TEST_CASE("verifying a window, a soft cap or sinks is refused by name", "[attention]") {
  const auto verify = [](const auto& attention) {
    return cx::detail::make_plan(testing::recorded_h100(), problem(Pass::training, attention),
                                 cx::Policy{.verify = true});
  };
  const auto x = heads_first<half>({2, 4, 64, 64});
  CHECK_THROWS_WITH(verify(AttentionDescriptor{x, x, x, {.causal = Causal::top_left, .window = 9}}),
                    ContainsSubstring("window 9, but only cuDNN"));
  CHECK_THROWS_WITH(verify(AttentionDescriptor{x, x, x, {.soft_cap = 2}}),
                    ContainsSubstring("soft cap 2, but only cuDNN"));
  CHECK_THROWS_WITH(verify(AttentionDescriptor<half, cx::AttentionFeatures{.sinks = true}>{x, x, x}),
                    ContainsSubstring("with sinks, but only cuDNN"));
}
