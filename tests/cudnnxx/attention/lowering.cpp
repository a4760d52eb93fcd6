// What cuDNN makes of attention's graphs for a recorded H100. Its engines match a graph's exact form, so a wrong
// operation leaves the list empty.

#include <algorithm>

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
