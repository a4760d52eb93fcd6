// The GPU's elementwise, reduction and indexing kernels at the sizes where they change path.
#include "helpers.hpp"
#include "ops/elementwise/pointwise.hpp"

namespace {

const ag::Device gpu = ag::Device::cuda();

double last(const Tensor& x) { return x.dim() == 0 ? x.item<double>() : last(x[-1]); }

}  // namespace

TEST_CASE("every elementwise function agrees with the CPU in packs and in the tail", "[large][gpu]") {
  NEEDS_GPU();
  const ag::DType dtype = GENERATE(ag::float32, ag::float16, ag::bfloat16);
  const double tolerance = dtype == ag::float32 ? 1e-6 : dtype == ag::float16 ? 0x1p-10 : 0x1p-7;
  ag::manual_seed(0);
  const std::vector<Tensor> here = ag::rand({3, 6157}).mul_(3).add_(0.25).to(dtype).unbind();
#define TESTS_ROW(name, ...) kernels::Function::name,
  for (const kernels::Function function : {KERNELS_FUNCTIONS(TESTS_ROW)}) {
#undef TESTS_ROW
    const kernels::FunctionInfo info = kernels::info(function);
    CAPTURE(info.name, to_string(dtype));
    const auto result_on = [&](ag::Device device) {
      std::vector<ag::Operand> operands;
      // NOLINTNEXTLINE(performance-inefficient-vector-operation)
      for (int k = 0; k < info.arity; ++k) operands.emplace_back(here[k].to(device).clone());
      return ag::detail::pointwise(function, operands);
    };
    CHECK(error_between(result_on(gpu), result_on(ag::Device::cpu())) <= tolerance);
  }
}

TEST_CASE("masks and bytes agree with the CPU in packs and in the tail", "[large][gpu]") {
  NEEDS_GPU();
  const Tensor bytes = ag::randint(256, {5003}, {ag::uint8});
  const auto results_of = [](const Tensor& x) {
    const Tensor mask = (x > 100) ^ ~(x.flip(0) <= 200);
    return ag::stack({mask, where(mask, x, 255), x.to(ag::boolean), x == 300, x * 3, x.to(ag::int64)}).cpu();
  };
  CHECK(equal(results_of(bytes.to(gpu)), results_of(bytes)));
}

TEST_CASE("reductions agree with the CPU when lines are packed, cut into parts or many", "[large][gpu]") {
  NEEDS_GPU();
  const ag::DType dtype = GENERATE(ag::float32, ag::bfloat16);
  ag::manual_seed(1);
  for (const Shape& shape :
       std::vector<Shape>{{1, 300'003, 1}, {2, 100'000, 1}, {9000, 64, 1}, {1, 9001, 40}, {3, 2, 9000}, {5, 7001, 3}}) {
    CAPTURE(shape, to_string(dtype));
    const Tensor x = ag::randint(-100, 101, shape, {dtype});
    x.select(1, -1).fill_(-101);
    const Tensor there = x.to(gpu);
    CHECK(equal(there.sum(1).cpu(), x.sum(1)));
    CHECK(equal(there.amax(1).cpu(), x.amax(1)));
    CHECK(equal(there.argmax(1).cpu(), x.argmax(1)));
    CHECK(equal(there.argmin(1).cpu(), x.argmin(1)));
  }
}

TEST_CASE("packs, scans, sorts and indices are right to the last of more than 2^31 elements", "[huge][gpu]") {
  NEEDS_GPU();
  constexpr std::int64_t rows = (1 << 25) + 1;
  constexpr std::int64_t columns = 64;
  {
    const Tensor x = ag::zeros({rows, columns}, {ag::bfloat16, gpu});
    x[-1][-1].fill_(9);
    CHECK(last(x.sqrt()) == 3);
    CHECK(last(x + x[-1]) == 18);
    CHECK(x.sum().item<int>() == 9);
    CHECK(last(x.sum(0)) == 9);
    CHECK(last(x.sum(1)) == 9);
    CHECK(x.argmax().item<std::int64_t>() == (rows * columns) - 1);
    CHECK(last(x.cumsum(1)) == 9);

    const Tensor ends = ag::full({rows, 1}, columns - 1, {.device = gpu});
    CHECK(last(x.gather(1, ends)) == 9);
    CHECK(last(x.scatter_add(1, ends, ones_like(ends, {ag::bfloat16}))) == 10);
    ag::cuda::empty_cache();
    x[-1][3].fill_(10);
    CHECK(last(x.argsort()) == 3);
  }
  ag::cuda::empty_cache();
  CHECK(last(ag::arange(rows * columns, {.device = gpu})) == (rows * columns) - 1);
  ag::cuda::empty_cache();
}
