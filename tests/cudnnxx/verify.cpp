// Under `Policy::verify`, the engines that the other tests show to be right pass their check, and spoilt ones fail it.

#include <cudnnxx/cudnnxx.hpp>

#include "families/attention/passes.hpp"
#include "families/batch_norm/passes.hpp"
#include "host_tensor.hpp"
#include "planner/planner.hpp"
#include "support/test.hpp"

namespace detail = cx::detail;
using testing::gpu;

namespace {

/// `plan(policy)` must choose the same engine with a check as without.
template <class MakePlan>
void check_first_choice_passes(const MakePlan& plan) {
  const cx::Plan unchecked{plan(cx::Policy{})};
  try {
    CHECK(cx::Plan{plan(cx::Policy{.verify = true})}.engine() == unchecked.engine());
  } catch (const cx::Error& error) {
    FAIL_CHECK(error.what());
  }
}

/// The problem's first engine passes its check, and fails that of `other`, which has the same operands.
void check_tells_apart(const detail::Problem& problem, const detail::Problem& other) {
  INFO(problem.description);
  const detail::SharedPlan plan = make_plan(gpu().handle, problem, cx::Policy{});
  const detail::Target target = detail::Target::of(gpu().handle);
  CHECK(problem.make_check(target)(*plan->executable, plan->numerics).value_or("right") == "right");
  CHECK_THAT(other.make_check(target)(*plan->executable, plan->numerics).value_or(""), ContainsSubstring("gave"));
}

}  // namespace

TEMPLATE_TEST_CASE("activations, softmax, pooling and reductions can be verified", "[gpu][verify]", cx::half, float,
                   double) {
  NEEDS_GPU();
  const cx::TensorDescriptor<TestType, cx::NHWC> x{{3, 10, 9, 7}};
  const auto forward = [](const auto& descriptor, cx::Blend<TestType> blend = {}) {
    INFO(descriptor.to_string());
    check_first_choice_passes(
        [&](const cx::Policy& p) { return cx::plan_forward(gpu().handle, descriptor, p, blend); });
  };
  const auto backward = [](const auto& descriptor) {
    INFO("backward " << descriptor.to_string());
    check_first_choice_passes([&](const cx::Policy& p) { return cx::plan_backward(gpu().handle, descriptor, p); });
  };
  using enum cx::ActivationMode;
  for (const auto mode : {relu, clipped_relu, elu, sigmoid, tanh, swish}) {
    forward(cx::ActivationDescriptor{x, {.mode = mode, .coefficient = 1.5}});
  }
  for (const auto mode : {cx::SoftmaxMode::accurate, cx::SoftmaxMode::log}) {
    forward(cx::SoftmaxDescriptor{x, {.mode = mode}}, {.alpha = 2, .beta = -1});
    backward(cx::SoftmaxDescriptor{x, {.mode = mode, .axis = 2, .axis_count = 2}});
  }
  using enum cx::PoolingMode;
  for (const auto mode : {max, average, average_excluding_padding}) {
    const cx::PoolingDescriptor pooling{x, {.mode = mode, .window = {3, 2}, .stride = {2, 1}, .padding = {1, 1}}};
    forward(pooling);
    if (mode != max) backward(pooling);
  }
  using Op = cx::ReductionOp;
  for (const Op op : {Op::sum, Op::mean, Op::min, Op::max, Op::abs_max, Op::norm1, Op::norm2}) {
    const cx::ReductionDescriptor reduction{x, {.op = op, .axes = {0, 2}}};
    INFO(reduction.to_string());
    check_first_choice_passes([&](const cx::Policy& p) { return cx::plan_reduce(gpu().handle, reduction, p); });
  }
  check_first_choice_passes([&](const cx::Policy& p) { return cx::plan_backward_bias(gpu().handle, x, p); });
}

TEMPLATE_TEST_CASE("batch norm can be verified", "[gpu][verify]", cx::half, float) {
  NEEDS_GPU();
  using detail::batch_norm::Pass;
  const Pass pass = GENERATE(Pass::training, Pass::inference, Pass::backward);
  const auto [order, fusion] = GENERATE(std::pair{cx::Order::channels_last, cx::BatchNormFusion::none},
                                        std::pair{cx::Order::channels_first, cx::BatchNormFusion::add_relu});
  const detail::BatchNorm norm{
      {cx::data_type_of<TestType>, order, cx::Dims<4>{4, 16, 9, 7}, cx::Alignment{}}, {}, fusion};
  check_tells_apart(problem_for(pass, norm), problem_for(pass, norm, {.alpha = 1.05}));
}

TEST_CASE("attention can be verified", "[gpu][verify]") {
  NEEDS_GPU();
  using detail::AttentionPass;
  const AttentionPass pass = GENERATE(AttentionPass::inference, AttentionPass::training, AttentionPass::backward);
  const bool is_plain = GENERATE(true, false);
  const auto kv = cx::tokens_first<cx::bfloat16>({2, is_plain ? 4 : 2, 150, 32});
  detail::Attention attention =
      detail::Access::erased(cx::AttentionDescriptor{cx::heads_first<cx::bfloat16>({2, 4, 70, 32}), kv, kv});
  if (!is_plain) {
    attention.options.causal = cx::Causal::bottom_right;
    attention.features = {.bias = true, .bias_gradient = true, .padding = true};
    attention.bias = detail::layout_of(cx::attention_bias<cx::bfloat16>({1, 4, 70, 150}));
  }
  detail::Attention other = attention;
  other.options.causal = cx::Causal::top_left;
  check_tells_apart(detail::attention::problem_for(pass, attention), detail::attention::problem_for(pass, other));
}
