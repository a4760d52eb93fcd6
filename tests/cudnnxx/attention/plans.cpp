// Attention's plans under a policy, with bad operands, in one packed buffer and in a CUDA graph.

#include <algorithm>

#include <cudnnxx/plan_cache.hpp>

#include "harness.hpp"

using cx::bfloat16;
using cx::Causal;
using cx::half;
using testing::gpu;

TEST_CASE("attention with grouped queries, a causal mask and empty sequences", "[attention][gpu]") {
  NEEDS_GPU();
  const auto q = cx::tokens_first<bfloat16>({4, 4, 300, 64});
  const auto kv = cx::tokens_first<bfloat16>({4, 2, 300, 64});
  const cx::AttentionDescriptor<bfloat16, cx::AttentionFeatures{.padding = true}> attention{
      q, kv, kv, {.causal = Causal::top_left}};
  auto inputs = testing::random_inputs(attention);
  inputs.q_lengths = {300, 37, 0, 9};
  inputs.kv_lengths = {300, 150, 5, 0};
  testing::check_training(attention, inputs);
}

TEST_CASE("a timed search for attention is cached", "[attention][gpu]") {
  NEEDS_GPU();
  const auto x = cx::heads_first<half>({2, 2, 200, 64});
  const cx::AttentionDescriptor attention{x, x, x, {.causal = Causal::top_left}};
  cx::PlanCache cache;
  const cx::Policy policy{.search = cx::Search::timed, .cache = &cache};
  const auto inputs = testing::random_inputs(attention);
  const auto actual = testing::run(attention, inputs, cx::plan_training(gpu().handle, attention, policy),
                                   cx::plan_backward(gpu().handle, attention, policy));
  testing::check_gradients(actual, testing::attend(attention.options(), inputs), CUDNN_DATA_HALF);
  CHECK(cx::plan_backward(gpu().handle, attention, policy).milliseconds() > 0);
  CHECK(cache.statistics().searches == 2);
  CHECK(cache.statistics().hits == 1);
}

TEST_CASE("attention checks its operands before it runs", "[attention][gpu]") {
  NEEDS_GPU();
  const auto layout = cx::heads_first<half>({2, 1, 16, 16});
  const cx::AttentionDescriptor<half, cx::AttentionFeatures{.padding = true}> attention{layout, layout, layout};
  const auto plan = cx::plan_inference(gpu().handle, attention);
  const auto x = cx::DeviceBuffer<half>::zeros(layout.size() + 1, gpu().stream);
  const auto lengths = cx::DeviceBuffer<std::int32_t>::zeros(2, gpu().stream);
  auto y = gpu().poisoned(layout);
  const auto run = [&](cx::DeviceSpan<const half> v, cx::DeviceSpan<const std::int32_t> kv_lengths) {
    gpu().run(plan, {.q = x, .k = x, .v = v, .q_lengths = lengths, .kv_lengths = kv_lengths, .y = y});
  };
  CHECK_THROWS_WITH(run(x.span().subspan(8), lengths), ContainsSubstring("v has 505 elements"));
  CHECK_THROWS_WITH(run(x.span().subspan(1), lengths), ContainsSubstring("v is aligned to 2 bytes"));
  CHECK_THROWS_WITH(run(x, lengths.span().subspan(1)), ContainsSubstring("kv_lengths has 1 elements"));
  CHECK_THROWS_WITH(run(y, lengths), ContainsSubstring("y is written, but it overlaps v"));
  CHECK(std::ranges::all_of(gpu().download(layout, y).values, [](double value) { return std::isnan(value); }));
}

TEST_CASE("attention over one packed buffer replays in a CUDA graph", "[attention][gpu]") {
  NEEDS_GPU();
  const std::int64_t kv_heads = GENERATE(4, 2);
  const auto qkv = cx::packed_qkv<half>({2, 4, 100, 32}, kv_heads);
  const cx::AttentionDescriptor attention{qkv.q, qkv.k, qkv.v, {.causal = Causal::top_left}};
  const auto training = cx::plan_training(gpu().handle, attention);
  const auto backward = cx::plan_backward(gpu().handle, attention);
  cx::Workspace workspace{std::max(training.workspace_size(), backward.workspace_size()), gpu().stream};

  const auto whole = cx::tokens_first<half>({2, 4 + 2 * kv_heads, 100, 32});
  REQUIRE(whole.size() == qkv.size);
  const auto part = [](const cx::DeviceBuffer<half>& buffer, std::size_t offset, const auto& descriptor) {
    return testing::from_memory(reinterpret_cast<const std::byte*>(buffer.to_host().data() + offset),
                                cx::detail::layout_of(descriptor));
  };
  const auto q = gpu().upload(whole, testing::random(whole, -2, 2));
  const testing::AttentionInputs inputs{part(q, 0, qkv.q), part(q, qkv.k_offset, qkv.k), part(q, qkv.v_offset, qkv.v),
                                        testing::random(attention.output())};
  const auto dy = gpu().upload(attention.output(), inputs.dy);
  auto y = gpu().poisoned(attention.output());
  auto saved = gpu().poisoned(attention.log_sum_exp());
  auto dq = gpu().poisoned(whole);

  cudaStream_t stream = gpu().stream.native();
  cx::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "capturing");
  const auto k = q.span().subspan(qkv.k_offset);
  const auto v = q.span().subspan(qkv.v_offset);
  training(gpu().handle, {.q = q, .k = k, .v = v, .y = y, .log_sum_exp = saved}, workspace);
  backward(gpu().handle,
           {.q = q,
            .k = k,
            .v = v,
            .y = y,
            .log_sum_exp = saved,
            .dy = dy,
            .dq = dq,
            .dk = dq.span().subspan(qkv.k_offset),
            .dv = dq.span().subspan(qkv.v_offset)},
           workspace);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  cx::check(cudaStreamEndCapture(stream, &graph), "capturing");
  cx::check(cudaGraphInstantiate(&replay, graph), "instantiating");

  const auto expected = testing::attend(attention.options(), inputs);
  for (int i = 0; i < 2; ++i) {
    cx::check(cudaMemsetAsync(workspace.data(), 0xff, workspace.size(), stream), "spoiling the workspace");
    cx::check(cudaGraphLaunch(replay, stream), "replaying");
    const testing::AttentionResults actual{gpu().download(attention.output(), y),
                                           gpu().download(attention.log_sum_exp(), saved), part(dq, 0, qkv.q),
                                           part(dq, qkv.k_offset, qkv.k), part(dq, qkv.v_offset, qkv.v)};
    testing::check_forward(actual, expected, CUDNN_DATA_HALF);
    testing::check_gradients(actual, expected, CUDNN_DATA_HALF);
  }
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
}
