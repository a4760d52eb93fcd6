// Kernels that a plan cache shares among plans, or reads back from its folder.

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include <cudnnxx/graph.hpp>
#include <cudnnxx/plan_cache.hpp>

#include "harness.hpp"
#include "planner/cache_file.hpp"

using cx::half;
using testing::gpu;

namespace {

namespace fs = std::filesystem;

struct KernelFolder {
  KernelFolder() = default;
  KernelFolder(const KernelFolder&) = delete;
  ~KernelFolder() { fs::remove_all(parent); }

  cx::PlanCacheOptions options() {
    return {.file = parent / "plans", .on_warning = [this](std::string_view warning) { warnings += warning; }};
  }
  [[nodiscard]] std::vector<fs::path> files() const { return {fs::directory_iterator{path}, {}}; }

  fs::path parent = fs::temp_directory_path() / fmt::format("cudnnxx-reuse-test-{}", getpid());
  fs::path path = parent / "plans.kernels";
  std::string warnings;
};

struct ScaledOperands {
  cx::In<half> x, w;
  cx::In<float> scale;
  cx::Out<half> y;
};

}  // namespace

TEST_CASE("the folder gives back any bytes, notices damage, and drops its oldest files") {
  const KernelFolder folder;
  const std::string bytes{"a\0\r\n\t\xff", 6};
  CHECK_FALSE(cx::detail::read_built(folder.path, "first"));
  cx::detail::write_built(folder.path, "first", bytes);
  CHECK(cx::detail::read_built(folder.path, "first") == bytes);
  const fs::path first = folder.files().at(0);
  fs::resize_file(first, GENERATE(0, 30));
  CHECK_THROWS_AS(cx::detail::read_built(folder.path, "first"), cx::detail::DamagedCacheFile);

  fs::last_write_time(first, fs::last_write_time(first) - std::chrono::hours{1});
  cx::detail::write_built(folder.path, "second", "2");
  std::ofstream{folder.path / "notes.txt"} << "mine";
  cx::detail::prune_built(folder.path, 1);
  CHECK_FALSE(fs::exists(first));
  CHECK(fs::exists(folder.path / "notes.txt"));
  CHECK(cx::detail::read_built(folder.path, "second") == "2");
}

TEST_CASE("a second cache reads attention's kernels from the folder", "[attention][gpu]") {
  NEEDS_GPU();
  KernelFolder folder;
  const auto x = cx::tokens_first<half>({1, 2, 300, 64});
  const cx::AttentionDescriptor<half, cx::AttentionFeatures{.ragged = true}> attention{
      x, x, x, cx::AttentionSequences<>{2, 200, 200}, {.causal = cx::Causal::top_left, .scale = 0.2}};
  auto inputs = testing::random_inputs(attention);
  inputs.q_offsets = inputs.kv_offsets = {0, 111, 300};
  const auto expected = attend(attention.options(), inputs);
  const auto loads = [&] {
    cx::PlanCache cache{folder.options()};
    const auto results = run(attention, inputs, cx::plan_training(gpu().handle, attention, {.cache = &cache}),
                             cx::plan_backward(gpu().handle, attention, {.cache = &cache}));
    testing::check_forward(results, expected, CUDNN_DATA_HALF);
    testing::check_gradients(results, expected, CUDNN_DATA_HALF);
    return cache.statistics().loads;
  };
  // Two engines and two kernels of our own.
  CHECK(loads() == 0);
  CHECK(loads() == 4);
  CHECK(folder.warnings.empty());

  for (const fs::path& file : folder.files()) fs::resize_file(file, fs::file_size(file) / 2);
  CHECK(loads() == 0);
  CHECK_THAT(folder.warnings, ContainsSubstring("is damaged"));
  CHECK(loads() == 4);
}

TEST_CASE("ragged batches of any number of tokens share their kernels", "[attention][gpu]") {
  NEEDS_GPU();
  KernelFolder folder;
  cx::PlanCache cache{folder.options()};
  for (const int tokens : {256, 77, 601}) {
    const auto x = cx::tokens_first<half>({1, 2, tokens, 64});
    const cx::AttentionDescriptor<half, cx::AttentionFeatures{.ragged = true}> attention{
        x, x, x, cx::AttentionSequences<>{2, 1024, 1024}, {.causal = cx::Causal::top_left}};
    auto inputs = testing::random_inputs(attention);
    inputs.q_offsets = inputs.kv_offsets = {0, tokens / 2, tokens};
    const auto expected = attend(attention.options(), inputs);
    const auto results = run(attention, inputs, cx::plan_training(gpu().handle, attention, {.cache = &cache}),
                             cx::plan_backward(gpu().handle, attention, {.cache = &cache}));
    testing::check_forward(results, expected, CUDNN_DATA_HALF);
    testing::check_gradients(results, expected, CUDNN_DATA_HALF);
    // Whatever is compiled makes the folder anew.
    CHECK((fs::remove_all(folder.path) > 0) == (tokens == 256));
  }
}

TEST_CASE("plain shapes within limits share their kernels", "[attention][gpu]") {
  NEEDS_GPU();
  const int most_queries = GENERATE(1, 512);
  KernelFolder folder;
  cx::PlanCache cache{folder.options()};
  const cx::AttentionOptions options{.causal = cx::Causal::bottom_right,
                                     .limits = cx::AttentionSequences<>{4, most_queries, 1024}};
  for (const auto [batch, queries, keys] : {std::array{2, 200, 200}, {4, 77, 601}, {3, 1, 1}, {1, 512, 1024}}) {
    const auto kv = cx::tokens_first<half>({batch, 2, keys, 64});
    const cx::AttentionDescriptor attention{cx::tokens_first<half>({batch, 4, std::min(queries, most_queries), 64}), kv,
                                            kv, options};
    INFO(attention.to_string());
    const auto plan = cx::plan_inference(gpu().handle, attention, {.cache = &cache});
    CHECK((fs::remove_all(folder.path) > 0) == (batch == 2));
    auto inputs = testing::random_inputs(attention);
    const auto expected = attend(attention.options(), inputs).y;
    CHECK(relative_error(run(attention, inputs, plan).y, expected) <= testing::tolerance<half>());
    if (batch == 1) continue;
    // What follows a sequence in memory does not reach it.
    for (testing::HostTensor* x : {&inputs.k, &inputs.v}) x->values[x->values.size() / batch] = NAN;
    const auto y = run(attention, inputs, plan).y;
    CHECK(std::none_of(y.values.begin(), y.values.begin() + (std::ssize(y.values) / batch),
                       [](double x) { return std::isnan(x); }));
  }
}

TEST_CASE("limits are refused where they cannot be kept") {
  const auto describe = [](const cx::AttentionTensor<half>& x) {
    return cx::AttentionDescriptor{x, x, x, {.limits = cx::AttentionSequences<>{4, 256, 256}}};
  };
  CHECK_NOTHROW(describe(cx::tokens_first<half>({4, 2, 256, 64})));
  CHECK_THROWS_WITH(describe(cx::tokens_first<half>({5, 2, 256, 64})), ContainsSubstring("exceed"));
  CHECK_THROWS_WITH(describe(cx::tokens_first<half>({4, 2, 257, 64})), ContainsSubstring("exceed"));
  CHECK_THROWS_WITH(describe(cx::heads_first<half>({4, 2, 256, 64})), ContainsSubstring("tokens first"));
  CHECK_THROWS_WITH(describe({{4, 2, 100, 64}, {32768, 64, 128, 1}}), ContainsSubstring("no gap"));
}

TEST_CASE("a graph's kernel passes its check after it is read from the folder", "[gpu]") {
  NEEDS_GPU();
  KernelFolder folder;
  using O = ScaledOperands;
  cx::graph::Graph<O> graph;
  const auto x = graph.input<&O::x>(cx::TensorDescriptor<half, cx::NHWC>{{4, 64, 9, 9}});
  const auto scale = graph.input<&O::scale>(cx::TensorDescriptor<float, cx::NHWC>{{1, 64, 1, 1}});
  const auto w = graph.input<&O::w>(cx::FilterDescriptor<half, cx::NHWC>{{64, 64, 3, 3}});
  graph.output<&O::y>(relu(convolve(cx::ConvolutionDescriptor<float>{}, x, w) * scale + 0.25));
  std::string engine;
  for (const std::size_t loads : {0, 1}) {
    fs::remove(folder.options().file);  // with the verdicts
    cx::PlanCache cache{folder.options()};
    const auto plan = plan_graph(gpu().handle, graph, {.cache = &cache, .verify = true});
    if (loads == 0) engine = plan.engine();
    CHECK(plan.engine() == engine);
    CHECK(cache.statistics().loads == loads);
    CHECK(cache.statistics().checks == 1);
  }
}

TEST_CASE("attention is right for each length that is planned in turn", "[attention][gpu]") {
  NEEDS_GPU();
  const int queries = GENERATE(1, 90);
  KernelFolder folder;
  const std::vector<std::pair<int, int>> shapes{{2, 1024}, {2, 1152}, {2, 1001}, {2, 903}, {3, 1501}};
  for (const std::size_t loads : {std::size_t{0}, shapes.size()}) {
    cx::PlanCache cache{folder.options()};
    std::vector<std::pair<cx::AttentionDescriptor<half>, cx::AttentionInferencePlan<half>>> planned;
    for (const auto& [batch, keys] : shapes) {
      const auto kv = cx::heads_first<half>({batch, 1, keys, 64});
      const cx::AttentionDescriptor attention{cx::heads_first<half>({batch, 4, queries, 64}), kv, kv};
      planned.emplace_back(attention, cx::plan_inference(gpu().handle, attention, {.cache = &cache}));
    }
    CHECK(cache.statistics().loads == loads);
    planned.push_back(planned.front());
    for (const auto& [attention, plan] : planned) {
      INFO(attention.to_string() << " after " << loads << " loads");
      const auto inputs = testing::random_inputs(attention);
      CHECK(relative_error(run(attention, inputs, plan).y, attend(attention.options(), inputs).y) <=
            testing::tolerance<half>());
    }
  }
}
