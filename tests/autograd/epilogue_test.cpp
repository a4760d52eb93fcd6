// Every way to run a product with GELU or its gradient, of which timing may pick any, against float64 on the CPU.
#include <functional>

#include "core/launch.hpp"
#include "gpu/matmul.hpp"
#include "helpers.hpp"
#include "ops/rows.hpp"

namespace {

namespace detail = ag::detail;
using detail::data_of;
using detail::MatmulCall;
using Way = std::function<void(const MatmulCall&)>;

/// The CPU has one way, with no epilogue.
std::vector<Way> ways_to_run(const MatmulCall::Problem& problem, ag::Device device, bool in_epilogue) {
  std::vector<Way> ways;
  if (device.is_cpu()) {
    if (!in_epilogue) ways.emplace_back([=](const MatmulCall& call) { detail::launch(device, call); });
  } else if constexpr (detail::gpu::is_built) {
    for (const Way& candidate : detail::gpu::matmul_candidates(device, problem, in_epilogue, 8)) {
      ways.emplace_back([=](const MatmulCall& call) {
        detail::gpu::with_queue(device, [&](const kernels::Queue& /*queue*/) { candidate(call); });
      });
    }
  }
  return ways;
}

/// Checks each way to run one problem, and returns how many of them are epilogues.
std::size_t check_ways(ag::Device device, ag::DType dtype, bool backward, bool has_extra) {
  constexpr std::int64_t m = 136;
  constexpr std::int64_t n = 264;
  constexpr std::int64_t k = 32;
  const auto wide = [](const Tensor& x) { return x.cpu().to(ag::float64); };
  const Tensor a = ag::randn({m, k}, {dtype, device});
  // As a linear layer has its weight.
  const Tensor weight = ag::randn(backward ? Shape{k, n} : Shape{n, k}, {dtype, device}) * 0.25;
  const Tensor bias = ag::randn({n}, {dtype, device});
  const Tensor preactivation = ag::randn({m, n}, {dtype, device});

  const Tensor x = (backward ? wide(preactivation) : linear(wide(a), wide(weight), wide(bias))).requires_grad_();
  const Tensor y = gelu(x, {.approximate = ag::Approximate::tanh});
  if (backward) y.backward(matmul(wide(a), wide(weight)));
  const Tensor expected = backward ? x.grad() : y.detach();
  const Tensor expected_extra = backward ? expected.sum(0) : x.detach();

  const MatmulCall::Problem problem{
      .dtype = dtype,
      .batch = 1,
      .m = m,
      .n = n,
      .k = k,
      .a = {.leading = k},
      .b = {.column_major = !backward, .leading = backward ? n : k},
      .alignment = 16,
      .has_bias = !backward,
      .activation = backward ? MatmulCall::Activation::gelu_backward : MatmulCall::Activation::gelu,
      .has_extra = has_extra};
  const Tensor partials = detail::allocate(detail::partial_sums(detail::layout_of(preactivation), n, 1));
  const double tolerance = dtype == ag::float16 ? 0x1p-8 : 0x1p-6;
  std::size_t epilogues = 0;
  for (const bool in_epilogue : {false, true}) {
    const std::vector<Way> ways = ways_to_run(problem, device, in_epilogue);
    if (in_epilogue) epilogues = ways.size();
    CHECK((in_epilogue || !ways.empty()));
    for (std::size_t i = 0; i < ways.size(); ++i) {
      INFO(to_string(dtype) << (in_epilogue ? ", epilogue " : ", kernel ") << i);
      // Timing runs a product over its own earlier results, so none may be added to.
      const Tensor c = ag::full({m, n}, 100, {dtype, device});
      const Tensor extra = ag::full(expected_extra.shape(), 100, {dtype, device});
      ways[i]({.problem = problem,
               .a = data_of(a),
               .b = data_of(weight),
               .c = data_of(c),
               .bias = backward ? nullptr : data_of(bias),
               .preactivation = backward ? data_of(preactivation) : nullptr,
               .extra = has_extra ? data_of(extra) : nullptr,
               .partials = backward && has_extra ? data_of(partials) : nullptr});
      CHECK(error_between(c, expected) < tolerance);
      if (has_extra) CHECK(error_between(extra, expected_extra) < tolerance);
    }
  }
  return epilogues;
}

}  // namespace

DEVICE_TEST_CASE("each algorithm for a product with GELU or its gradient is right", "[matmul][gelu]") {
  const bool backward = GENERATE(false, true);
  const bool has_extra = GENERATE(false, true);
  CAPTURE(backward, has_extra);
  ag::manual_seed(6);
  std::size_t epilogues = 0;
  for (const ag::DType dtype : {ag::float16, ag::bfloat16}) epilogues += check_ways(device, dtype, backward, has_extra);
  CHECK((epilogues > 0) == device.is_cuda());
}
