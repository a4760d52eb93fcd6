// Prefill, decode and paged decode, and the time to plan them, against cudnn-frontend's Python package.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <numeric>
#include <random>
#include <sstream>

#include <cudnnxx/attention/plan.hpp>
#include <cudnnxx/plan_cache.hpp>

#include "suites.hpp"

namespace bench {

namespace {

using T = cx::bfloat16;
constexpr cudnnDataType_t type = CUDNN_DATA_BFLOAT16;
constexpr int rounds = 7;

template <class Function>
Timing time_once(const Function& function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return {std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}.count()};
}

/// One shape, with every sequence at its full length and its pages scattered over the pool.
template <bool IsPaged>
class Inference {
 public:
  Inference(const Context& context, const Peer* frontend, const AttentionShape& shape)
      : context_{context}, gpu_{*context.gpu}, frontend_{frontend}, shape_{shape} {}

  void measure() {
    std::optional<Plan> plan;
    const Timing first =
        time_once([&] { plan = cx::plan_inference(gpu_.handle, describe(shape_), {.cache = context_.cache}); });
    const Timing cold =
        frontend_ != nullptr ? Timing{std::stod(ask("plan"))} : time_to_plan(gpu_.handle, shape_, nullptr);
    time_runs(*plan);
    context_.report.add({.name = "  first plan", .ours = first, .baseline = cold});
    context_.report.add({.name = "  plan from a cache file", .ours = time_from_file(), .baseline = cold});
    // A paged plan serves every length.
    if (IsPaged) return;
    context_.report.add({.name = "  plan a new length", .ours = time_new_lengths({}), .baseline = cold});
    const auto room = [](std::int64_t length) { return length == 1 ? 1 : std::max<std::int64_t>(2 * length, 256); };
    const Limits limits = cx::AttentionSequences<>{shape_.batch, room(shape_.queries), room(shape_.keys + 1)};
    context_.report.add({.name = "  the same within limits", .ours = time_new_lengths(limits), .baseline = cold});
    time_runs(cx::plan_inference(gpu_.handle, describe(shape_, limits)), "  run within limits");
  }

 private:
  static constexpr cx::AttentionFeatures features{.paged = IsPaged};
  using Limits = decltype(cx::AttentionOptions::limits);
  using Plan = cx::AttentionInferencePlan<T, features>;

  static cx::AttentionTensor<T> keys_of(const AttentionShape& s) {
    if (!IsPaged) return cx::tokens_first<T>({s.batch, s.kv_heads, s.keys, s.head_size});
    return cx::tokens_first<T>({s.batch * ((s.keys - 1) / s.page + 1), s.kv_heads, s.page, s.head_size});
  }

  static cx::AttentionDescriptor<T, features> describe(const AttentionShape& s, const Limits& limits = {}) {
    const auto q = cx::tokens_first<T>({s.batch, s.heads, s.queries, s.head_size});
    const cx::AttentionOptions options{.causal = cx::Causal::bottom_right, .limits = limits};
    if constexpr (IsPaged) {
      return {q, keys_of(s), keys_of(s), cx::AttentionSequences<>{s.batch, s.queries, s.keys}, options};
    } else {
      return {q, keys_of(s), keys_of(s), options};
    }
  }

  static Timing time_to_plan(cx::HandleView handle, const AttentionShape& shape, cx::PlanCache* cache,
                             const Limits& limits = {}) {
    return time_once([&] { static_cast<void>(cx::plan_inference(handle, describe(shape, limits), {.cache = cache})); });
  }

  [[nodiscard]] std::string ask(std::string_view what) const {
    const auto [batch, heads, kv_heads, queries, keys, head_size, page] = shape_;
    return frontend_->ask(
        fmt::format("frontend {} {} {} {} {} {} {} {}", what, batch, heads, kv_heads, queries, keys, head_size, page));
  }

  [[nodiscard]] Timing time_from_file() const {
    const auto folder = std::filesystem::temp_directory_path() / fmt::format("cudnnxx-bench-{}", getpid());
    Timing timing;
    for (int opening = 0; opening < 2; ++opening) {
      cx::PlanCache cache{{.file = folder / "plans"}};
      timing = time_to_plan(gpu_.handle, shape_, &cache);
    }
    std::filesystem::remove_all(folder);
    return timing;
  }

  /// The median of a few after the first, through one cache.
  [[nodiscard]] Timing time_new_lengths(const Limits& limits) const {
    cx::PlanCache cache;
    static_cast<void>(time_to_plan(gpu_.handle, shape_, &cache, limits));
    std::vector<double> times;
    for (const int more : {3, 50, 101}) {
      AttentionShape longer = shape_;
      longer.keys += more;
      if (shape_.queries == shape_.keys && shape_.queries > 1) longer.queries += more;
      times.push_back(time_to_plan(gpu_.handle, longer, &cache, limits).ms);
    }
    return {Timing::of(times).ms};
  }

  void time_runs(const Plan& plan, const std::string& name = "") const {
    const auto attention = describe(shape_);
    const cx::Policy next{.exclude = {plan.engine()}};
    const Plan other = cx::try_plan_inference(gpu_.handle, attention, next).value_or(plan);
    Array q = gpu_.random(type, attention.output().size());
    Array k = gpu_.random(type, keys_of(shape_).size(), {.seed = 1}), v = gpu_.random(type, k.count, {.seed = 2});
    Array y = gpu_.poisoned(type, q.count), other_y = gpu_.poisoned(type, q.count);
    std::vector<std::int32_t> pages(keys_of(shape_).dims()[0]);
    std::iota(pages.begin(), pages.end(), 0);
    std::ranges::shuffle(pages, std::mt19937{});
    const auto upload = [&](const std::vector<std::int32_t>& values) {
      return cx::DeviceBuffer<std::int32_t>::from_host(values, gpu_.stream);
    };
    const auto lengths = [&](std::int64_t length) {
      return upload(std::vector(shape_.batch, static_cast<std::int32_t>(length)));
    };
    const auto page_table = upload(pages), q_lengths = lengths(shape_.queries), kv_lengths = lengths(shape_.keys);
    cx::Workspace workspace{std::max(plan.workspace_size(), other.workspace_size()), gpu_.stream};
    const auto run = [&](const Plan& chosen, Array& result) {
      if constexpr (IsPaged) {
        chosen(gpu_.handle,
               {.q = q.as<T>(),
                .k = k.as<T>(),
                .v = v.as<T>(),
                .q_lengths = q_lengths,
                .kv_lengths = kv_lengths,
                .y = result.as<T>(),
                .page_table = page_table},
               workspace);
      } else {
        chosen(gpu_.handle, {.q = q.as<T>(), .k = k.as<T>(), .v = v.as<T>(), .y = result.as<T>()}, workspace);
      }
    };

    const auto [batch, heads, kv_heads, queries, keys, head_size, page] = shape_;
    Row row{.name = fmt::format("{}x{}/{}x{}/{}x{}{}", batch, heads, kv_heads, queries, keys, head_size,
                                IsPaged ? fmt::format(" pages of {}", page) : ""),
            .workspace = plan.workspace_size(),
            .engine = plan.engine(),
            .baseline_engine = frontend_ != nullptr ? "cudnn-frontend" : other.engine()};
    if (!name.empty()) row.name = name;
    run(plan, y);
    run(other, other_y);
    row.error = gpu_.require_close(row.name, y, other_y, 0x1p-7);
    std::vector<double> ours, theirs;
    for (int round = 0; round < rounds; ++round) {
      ours.push_back(gpu_.time([&] { run(plan, y); }).ms);
      theirs.push_back(frontend_ != nullptr ? std::stod(ask("run")) : gpu_.time([&] { run(other, other_y); }).ms);
    }
    row.ours = Timing::of(ours);
    row.baseline = Timing::of(theirs);
    context_.report.add(row);
  }

  const Context& context_;
  const Gpu& gpu_;
  const Peer* frontend_;
  AttentionShape shape_;
};

}  // namespace

AttentionShape AttentionShape::parse(const std::string& text) {
  std::istringstream stream{text};
  std::vector<std::int64_t> n;
  char comma = ',';
  for (std::int64_t number = 0; comma == ',' && stream >> number && number > 0; stream >> comma) {
    n.push_back(number);
    comma = 0;
  }
  if (comma != 0 || n.size() < 6 || n.size() > 7) {
    throw std::invalid_argument{
        fmt::format("--attention takes BATCH,HEADS,KV_HEADS,QUERIES,KEYS,HEAD_SIZE and perhaps PAGE, each above 0, but "
                    "it is \"{}\"",
                    text)};
  }
  n.resize(7);
  return {n[0], n[1], n[2], n[3], n[4], n[5], n[6]};
}

void attention_inference(const Context& context, const Peer* frontend) {
  context.report.begin(
      "attention",
      frontend != nullptr
          ? "bf16 inference, against cudnn-frontend's run and its first plan"
          : "bf16 inference, against cuDNN's next engine and a plan that compiles, as python3 has no cudnn-frontend");
  // The layers of Llama 3 8B.
  const std::vector<AttentionShape> usual{
      {4, 32, 8, 2048, 2048, 128}, {32, 32, 8, 1, 4096, 128}, {32, 32, 8, 1, 4096, 128, 16}};
  for (const AttentionShape& shape : context.attentions.empty() ? usual : context.attentions) {
    shape.page > 0 ? Inference<true>{context, frontend, shape}.measure()
                   : Inference<false>{context, frontend, shape}.measure();
  }
}

}  // namespace bench
