// Under `Policy::deterministic`, every engine of every family gives the same bits on each run. The problems are large
// enough that many blocks contribute to each sum.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include <cudnnxx/cudnnxx.hpp>

#include "engines.hpp"
#include "host_tensor.hpp"
#include "planner/problem.hpp"
#include "support/test.hpp"

namespace detail = cx::detail;
using detail::Pass;
using testing::gpu;

namespace {

constexpr int runs = 20;

/// A plan of any family, which runs on the operands that its slots name.
struct AnyPlan : cx::Plan {
  AnyPlan(const detail::SharedPlan& plan) : Plan{plan}, state{plan} {}
  using Plan::run;

  detail::SharedPlan state;
};

using Make = std::function<AnyPlan(const cx::Policy&)>;
using Bytes = std::vector<std::byte>;

/// Operands by name, so that a backward pass finds what its forward pass wrote. Any other holds random values.
class Operands {
 public:
  void set(const detail::Slot& slot, const testing::HostTensor& values) {
    buffers_.insert_or_assign(slot.name, cx::Workspace::from_host(to_memory(values, slot.layout), gpu().stream));
  }

  /// Runs the plan, and gives the floating operands that it wrote.
  std::map<std::string, Bytes> run(const AnyPlan& plan) {
    double number = 0.1;
    std::vector<detail::Memory> memory;
    for (const detail::Slot& slot : plan.state->slots) {
      memory.push_back({slot.use == detail::Use::host_scalar ? &number : data(slot), slot.layout.size(), true});
    }
    cx::Workspace workspace{plan.workspace_size(), gpu().stream};
    plan.run(gpu().handle, memory, workspace);

    std::map<std::string, Bytes> written;
    for (const detail::Slot& slot : plan.state->slots) {
      if (is_result(slot)) written[slot.name] = buffers_.at(slot.name).to_host();
    }
    return written;
  }

  /// How many of the runs differ from the first. Each starts from the same memory.
  int runs_that_differ(const AnyPlan& plan) {
    std::vector<std::pair<void*, cx::Workspace>> saved;
    for (const detail::Slot& slot : plan.state->slots) {
      if (slot.use == detail::Use::read || slot.use == detail::Use::host_scalar) continue;
      saved.emplace_back(data(slot), cx::Workspace{slot.layout.size_bytes(), gpu().stream});
      copy(saved.back().second.data(), data(slot), slot.layout.size_bytes());
    }
    const auto run_and_restore = [&] {
      auto written = run(plan);
      for (const auto& [to, from] : saved) copy(to, from.data(), from.size());
      return written;
    };

    const auto first = run_and_restore();
    REQUIRE_FALSE(first.empty());
    for (const detail::Slot& slot : plan.state->slots) {
      if (!is_result(slot) || slot.layout.count() == 1) continue;
      const std::vector values = testing::from_memory(first.at(slot.name).data(), slot.layout).values;
      INFO(slot.name << " would repeat whatever the order of its sums");
      CHECK(std::ranges::all_of(values, [](double value) { return std::isfinite(value); }));
      CHECK(std::ranges::min(values) < std::ranges::max(values));
    }
    int differ = 0;
    for (int i = 1; i < runs; ++i) differ += same(run_and_restore(), first) ? 0 : 1;
    return differ;
  }

 private:
  static bool is_result(const detail::Slot& slot) {
    const bool is_written = slot.use == detail::Use::write || slot.use == detail::Use::write_in_place;
    return is_written && slot.layout.type() != CUDNN_DATA_UINT8;
  }

  static bool same(const std::map<std::string, Bytes>& a, const std::map<std::string, Bytes>& b) {
    return std::ranges::all_of(a, [&](const auto& entry) {
      return std::memcmp(entry.second.data(), b.at(entry.first).data(), entry.second.size()) == 0;
    });
  }

  static void copy(void* to, const void* from, std::size_t bytes) {
    cx::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu().stream.native()), "copying an operand");
  }

  void* data(const detail::Slot& slot) {
    const auto found = buffers_.find(slot.name);
    if (found != buffers_.end() && found->second.size() >= slot.layout.size_bytes()) return found->second.data();
    const testing::Shape dims{slot.layout.dims().begin(), slot.layout.dims().end()};
    if (slot.layout.type() == CUDNN_DATA_UINT8) {
      buffers_.insert_or_assign(slot.name, cx::Workspace::zeros(slot.layout.size_bytes(), gpu().stream));
    } else if (slot.sample && (slot.layout.type() == CUDNN_DATA_INT32 || slot.name == "running.variance")) {
      set(slot, testing::HostTensor{dims, *slot.sample});
    } else {
      const double bound = slot.name == "weights" ? 0.1 : 1;
      set(slot, testing::random(dims, slot.layout.type(), -bound, bound));
    }
    return buffers_.at(slot.name).data();
  }

  std::map<std::string, cx::Workspace> buffers_;
};

/// Checks each engine of each pass, in turn and on the same operands.
void check_repeatable(const std::vector<Make>& passes, Operands operands = {}) {
  for (const Make& pass : passes) {
    std::optional<AnyPlan> first;
    testing::for_each_engine({.deterministic = true}, pass, [&](const AnyPlan& plan) {
      INFO(plan.state->description << " by " << plan.engine());
      CHECK(operands.runs_that_differ(plan) == 0);
      if (!first) first.emplace(plan);
    });
    operands.run(*first);
  }
}

template <class Descriptor>
Make pass_of(const Descriptor& descriptor, Pass pass) {
  return [&descriptor, pass](const cx::Policy& policy) {
    return detail::Access::erased(descriptor).plan(gpu().handle, pass, policy, {});
  };
}

template <class Descriptor>
void check_both_passes(const Descriptor& descriptor) {
  check_repeatable({pass_of(descriptor, Pass::forward), pass_of(descriptor, Pass::backward)});
}

using Images = std::tuple<cx::TensorDescriptor<float, cx::NCHW>, cx::TensorDescriptor<float, cx::NHWC>,
                          cx::TensorDescriptor<cx::half, cx::NHWC>>;
constexpr cx::TensorShape<4> images{16, 16, 48, 48};

}  // namespace

TEST_CASE("the runs of an engine that adds in any order are seen to differ", "[gpu][deterministic]") {
  NEEDS_GPU();
  const cx::GridSamplerDescriptor sampler{cx::TensorDescriptor<float, cx::NCHW>{{2, 4, 4, 4}}, {2, 128, 128}};
  CHECK(Operands{}.runs_that_differ(pass_of(sampler, Pass::backward)({})) > 0);
}

TEMPLATE_LIST_TEST_CASE("reductions are repeatable", "[gpu][deterministic]", Images) {
  NEEDS_GPU();
  using enum cx::ReductionOp;
  const TestType x{images};
  for (const std::vector<int>& axes : {std::vector<int>{}, {0}, {1}, {2, 3}, {0, 2, 3}}) {
    for (const cx::ReductionOp op : {sum, norm2}) {
      const detail::Reduction reduction{detail::layout_of(x), {op, axes}};
      check_repeatable({[&](const cx::Policy& policy) { return reduction.plan(gpu().handle, policy, {}); }});
    }
  }
  // In half, many values tie for the largest.
  const detail::Reduction largest{detail::layout_of(x), {max, {1, 2}}};
  check_repeatable({[&](const cx::Policy& policy) { return largest.plan_with_indices(gpu().handle, policy); }});
  check_repeatable(
      {[&](const cx::Policy& policy) { return plan_bias_gradient(gpu().handle, detail::layout_of(x), policy, {}); }});
}

TEMPLATE_LIST_TEST_CASE("pooling, softmax and LRN are repeatable", "[gpu][deterministic]", Images) {
  NEEDS_GPU();
  using enum cx::PoolingMode;
  const TestType x{images};
  for (const cx::PoolingMode mode : {max, average, average_excluding_padding}) {
    for (const int window : {3, 9}) {
      check_both_passes(
          cx::PoolingDescriptor{x, {.mode = mode, .window = {window, window}, .stride = {2, 2}, .padding = {1, 1}}});
    }
  }
  check_both_passes(cx::SoftmaxDescriptor{x});
  check_both_passes(cx::LrnDescriptor{x});
}

TEST_CASE("3-D pooling is repeatable", "[gpu][deterministic]") {
  NEEDS_GPU();
  const cx::PoolingMode mode = GENERATE(cx::PoolingMode::max, cx::PoolingMode::average);
  const cx::TensorDescriptor<float, cx::NCDHW> x{{4, 8, 24, 24, 24}};
  check_both_passes(cx::PoolingDescriptor{x, {.mode = mode, .window = {3, 3, 3}, .stride = {1, 1, 1}}});
}

TEMPLATE_LIST_TEST_CASE("batch norm is repeatable", "[gpu][deterministic]", Images) {
  NEEDS_GPU();
  using enum cx::BatchNormMode;
  using enum cx::BatchNormFusion;
  const auto [mode, fusion] =
      GENERATE(std::pair{spatial, none}, std::pair{spatial_persistent, add_relu}, std::pair{per_activation, none});
  const detail::BatchNorm norm{detail::layout_of(TestType{images}), {mode}, fusion};
  check_repeatable(
      {[&](const cx::Policy& policy) { return plan_batch_norm_training(gpu().handle, norm, policy, {}); },
       [&](const cx::Policy& policy) { return plan_batch_norm_backward(gpu().handle, norm, policy, {}, {}); }});
}

TEMPLATE_LIST_TEST_CASE("convolution is repeatable", "[gpu][deterministic]", Images) {
  NEEDS_GPU();
  const TestType x{images};
  const std::int64_t groups = GENERATE(1, 16);
  const cx::FilterDescriptor<typename TestType::ElementType, typename TestType::FormatType> w{{16, 16 / groups, 3, 3}};
  const cx::ConvolutionDescriptor<float> convolution{{.padding = {1, 1}, .groups = groups}};
  for (const auto direction : {cx::Direction::forward, cx::Direction::backward_data, cx::Direction::backward_filter}) {
    const auto problem = detail::describe(direction, convolution, x, w, x, {});
    check_repeatable({[&](const cx::Policy& policy) { return plan_convolution(gpu().handle, problem, policy); }});
  }
}

TEST_CASE("the spatial transformer is repeatable", "[gpu][deterministic]") {
  NEEDS_GPU();
  const cx::GridShape grid{.n = 4, .h = 200, .w = 200};
  check_both_passes(cx::AffineGridDescriptor<float>{grid});
  check_repeatable(
      {pass_of(cx::GridSamplerDescriptor{cx::TensorDescriptor<float, cx::NCHW>{{4, 4, 9, 9}}, grid}, Pass::forward)});
}

TEST_CASE("recurrent layers are repeatable", "[gpu][deterministic]") {
  NEEDS_GPU();
  using enum detail::RnnPass;
  const cudnnDataType_t type = GENERATE(CUDNN_DATA_FLOAT, CUDNN_DATA_HALF);
  const cx::RnnCell cell = GENERATE(cx::RnnCell::lstm, cx::RnnCell::gru, cx::RnnCell::tanh);
  const cx::RnnAlgorithm algorithm = GENERATE(cx::RnnAlgorithm::standard, cx::RnnAlgorithm::persistent);
  const detail::Rnn rnn{type,
                        cell,
                        {.steps = 40, .batch = 32, .features = 96},
                        {.hidden_size = 128, .layers = 2, .bidirectional = true, .algorithm = algorithm}};
  check_repeatable({[&](const cx::Policy& policy) { return rnn.plan(gpu().handle, training, policy); },
                    [&](const cx::Policy& policy) { return rnn.plan(gpu().handle, backward, policy); }});
}

TEST_CASE("the CTC loss is repeatable", "[gpu][deterministic]") {
  NEEDS_GPU();
  const detail::CtcLoss ctc{CUDNN_DATA_FLOAT, {.steps = 200, .batch = 32, .classes = 8, .max_label_length = 60}};
  const Make loss = [&](const cx::Policy& policy) { return ctc.plan(gpu().handle, policy); };
  Operands operands;
  operands.set(loss({}).state->slots.at(1), testing::random({32 * 60}, CUDNN_DATA_INT32, 1, 8));
  check_repeatable({loss}, std::move(operands));
}

TEST_CASE("attention is repeatable", "[gpu][deterministic]") {
  NEEDS_GPU();
  using enum detail::AttentionPass;
  const auto q = cx::tokens_first<cx::half>({2, 8, 768, 64});
  const auto kv = cx::tokens_first<cx::half>({2, 2, 768, 64});
  detail::Attention attention = detail::Access::erased(cx::AttentionDescriptor{q, kv, kv});
  if (GENERATE(false, true)) {
    attention.features = {.bias = true, .bias_gradient = true};
    attention.bias = detail::layout_of(cx::attention_bias<cx::half>({1, 1, 768, 768}));
  }
  check_repeatable(
      {[&](const cx::Policy& policy) { return plan_attention(gpu().handle, training, attention, policy); },
       [&](const cx::Policy& policy) { return plan_attention(gpu().handle, backward, attention, policy); }});
}
