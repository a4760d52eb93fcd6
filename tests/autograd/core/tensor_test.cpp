#include <algorithm>
#include <cmath>

#include "helpers.hpp"

DEVICE_TEST_CASE("tensors are made with PyTorch's default types", "[tensor]") {
  const ag::TensorOptions here{.device = device};
  CHECK(ag::tensor({1.5, 2.0}, here).dtype() == ag::float32);
  CHECK(ag::tensor({1, 2}, here).dtype() == ag::int64);
  CHECK(ag::tensor(Reals{1.5}, here).dtype() == ag::float64);
  CHECK(ag::tensor({true, false}, here).tolist<bool>() == std::vector{true, false});
  CHECK(ag::full({2}, 7, here).dtype() == ag::int64);
  CHECK(ag::zeros({2}, here).dtype() == ag::float32);
  CHECK(ag::full({}, INT64_MAX, here).item<std::int64_t>() == INT64_MAX);
  CHECK(ag::full({}, 0.1, {ag::float64, device}).item<double>() == 0.1);
  CHECK(integers(ag::arange(4, here)) == Integers{0, 1, 2, 3});
  CHECK(ag::empty({3, 0, 2}, here).numel() == 0);
}

DEVICE_TEST_CASE("conversions round as PyTorch's do", "[tensor]") {
  const Tensor source = pytorch().at("types/float64").to(device);
  for (const ag::DType dtype : {ag::boolean, ag::uint8, ag::int32, ag::int64, ag::float16, ag::bfloat16, ag::float32}) {
    CHECK(reals(source.to(dtype)) == reals(pytorch().at(fmt::format("types/{}", dtype))));
  }
  const Tensor ties = ag::tensor({1.00390625, 1.01171875}, {.device = device});
  CHECK(reals(ties.to(ag::bfloat16)) == Reals{1.0, 1.015625});
  CHECK(std::isinf(ag::full({}, 70000, {ag::float16, device}).item<float>()));
  CHECK(std::isnan(ag::full({}, NAN, {ag::bfloat16, device}).item<float>()));
}

TEST_CASE("types promote as in PyTorch", "[tensor]") {
  const auto of = [](ag::DType dtype) { return ag::ones({2}, {dtype}); };
  CHECK((of(ag::float16) * 0.5).dtype() == ag::float16);
  CHECK((of(ag::float16) + of(ag::bfloat16)).dtype() == ag::float32);
  CHECK((of(ag::int64) + of(ag::float16)).dtype() == ag::float16);
  CHECK((of(ag::uint8) + 1).dtype() == ag::uint8);
  CHECK((of(ag::uint8) + 1.0).dtype() == ag::float32);
  CHECK((of(ag::boolean) + 1).dtype() == ag::int64);
  CHECK((of(ag::int32) / of(ag::int32)).dtype() == ag::float32);
  CHECK((of(ag::float32) + ag::ones({}, {ag::float64})).dtype() == ag::float32);
  CHECK((of(ag::int32) + ag::ones({}, {ag::float64})).dtype() == ag::float64);
  CHECK(of(ag::uint8).sum().dtype() == ag::int64);
  CHECK((ag::full({1}, 0.1, {ag::float16}) == 0.1).item<bool>());
}

DEVICE_TEST_CASE("comparisons, logic and integer arithmetic", "[tensor]") {
  const Tensor x = ag::tensor({-2, 0, 3}, {.device = device});
  CHECK(integers(x == 0) == Integers{0, 1, 0});
  CHECK(integers(x != 0) == Integers{1, 0, 1});
  CHECK(integers(x < 0) == Integers{1, 0, 0});
  CHECK(integers(x <= 0) == Integers{1, 1, 0});
  CHECK(integers(x > 0) == Integers{0, 0, 1});
  CHECK(integers(0.5 >= x) == Integers{1, 1, 0});
  CHECK(integers(logical_and(x, x + 2)) == Integers{0, 0, 1});
  CHECK(integers(logical_or(x, x < -5)) == Integers{1, 0, 1});
  CHECK(integers(logical_not(x)) == Integers{0, 1, 0});
  CHECK(integers(x.pow(39)) == Integers{-549755813888, 0, 4052555153018976267});
  CHECK(integers(x.clamp({.min = -1})) == Integers{-1, 0, 3});
  CHECK(x.any().item<bool>());
  CHECK_FALSE(x.all().item<bool>());
  CHECK(equal(x, x.clone()));
  CHECK_FALSE(equal(x, x.view({3, 1})));
  CHECK(allclose(x + 1e-9, x));
  CHECK_FALSE(allclose(x + 1e-3, x));
  CHECK_FALSE(allclose(x, x + INFINITY));
}

DEVICE_TEST_CASE("NaN passes through relu, clamp and the extremes", "[tensor]") {
  const Tensor x = ag::tensor({1.0F, NAN, 3.0F, NAN}, {.device = device});
  for (const Tensor& y : {x.relu(), x.clamp({0, 2}), maximum(x, 5), minimum(0, x)}) CHECK(std::isnan(reals(y)[1]));
  CHECK(std::isnan(x.max().item<float>()));
  CHECK(x.argmin().item<int>() == 1);
}

DEVICE_TEST_CASE("reductions break ties and handle empty tensors as PyTorch does", "[tensor]") {
  const Tensor x = ag::tensor({1.0, 5.0, 5.0, 0.0, 0.0, 2.0}, {.device = device}).view({2, 3}).requires_grad_();
  CHECK(integers(x.argmax(1)) == Integers{1, 2});
  CHECK(integers(x.argmin(-1)) == Integers{0, 0});
  CHECK(x.t().argmax().item<int>() == 2);
  CHECK(x.argmax({}, {.keepdim = true}).shape() == Shape{1, 1});
  x.max().backward();
  CHECK(reals(x.grad()) == Reals{0, 0.5, 0.5, 0, 0, 0});

  const Tensor none = ag::zeros({2, 0}, {.device = device});
  CHECK(reals(none.sum(1)) == Reals{0, 0});
  CHECK(none.sum(0).shape() == Shape{0});
  CHECK(std::isnan(none.mean().item<float>()));
  CHECK_REFUSED(none.amax(1), "amax: shape [2, 0] has no elements");
  CHECK(reals(matmul(none, none.t())) == Reals{0, 0, 0, 0});
  CHECK(ag::full({}, 3.0, {.device = device}).sum(0).item<float>() == 3);
}

DEVICE_TEST_CASE("views share memory, and reshape copies only when it must", "[tensor]") {
  const Tensor x = ag::arange(24, {.device = device}).view({2, 3, 4});
  x.narrow(2, 1, 2).reshape({6, 2}).select(0, 5).fill_(-1);
  CHECK(integers(x.select(0, 1).select(0, 2)) == Integers{20, -1, -1, 23});
  x.transpose(0, 1).reshape({24}).zero_();
  CHECK(x.max().item<int>() == 23);
  CHECK_REFUSED(x.transpose(0, 1).view({24}), "use reshape");
  CHECK(x.contiguous(ag::MemoryFormat::channels_last).strides() == Shape{12, 1, 3});
}

TEST_CASE("reshape keeps row-major order for any permutation, slice and target shape", "[tensor]") {
  const Tensor whole = ag::arange(2 * 4 * 6).view({2, 1, 4, 6});
  Shape order{0, 1, 2, 3};
  do {
    for (const Tensor& source : {whole.narrow(3, 0, 3), whole.narrow(2, 1, 2), whole.narrow(0, 1, 1),
                                 whole.narrow(2, 0, 1).narrow(3, 0, 4).expand({2, 1, 3, 4})}) {
      const Tensor x = source.permute(order);
      for (const Shape& shape :
           std::vector<Shape>{{24}, {2, 12}, {3, 8}, {4, 1, 6}, {6, 4}, {8, 3}, {2, 2, 2, 3}, {3, 2, 4}}) {
        CHECK(integers(x.reshape(shape)) == integers(x));
      }
    }
  } while (std::next_permutation(order.begin(), order.end()));
}

DEVICE_TEST_CASE("a change in place reads an overlapping operand first", "[tensor]") {
  const Tensor x = ag::arange(4, {.device = device}).view({2, 2});
  x += x.t();
  CHECK(integers(x) == Integers{0, 3, 3, 6});
  const Tensor y = ag::arange(5000, {.device = device});
  y.narrow(0, 1, 4999).copy_(y.narrow(0, 0, 4999));
  CHECK(equal(y.narrow(0, 1, 4999), ag::arange(4999, {.device = device})));
}

TEST_CASE("a wrong shape, type or argument is named", "[tensor]") {
  const Tensor x = ag::zeros({2, 3});
  CHECK_REFUSED(x + ag::zeros({4}), "add: shapes [2, 3] and [4] do not broadcast");
  CHECK_REFUSED(x + Tensor{}, "add: a tensor is undefined");
  CHECK_REFUSED(Tensor{}.shape(), "undefined");
  CHECK_REFUSED(x.reshape({4, -1}), "reshape: shape [4, -1] does not fit the 6 elements");
  CHECK_REFUSED(x.reshape({-1, -1}), "reshape: shape [-1, -1]");
  CHECK_REFUSED(x.permute({0, 0}), "permute: dimension 0 appears twice");
  CHECK_REFUSED(x.expand({4, 3}), "expand: shape [2, 3] does not expand to [4, 3]");
  CHECK_REFUSED(x.narrow(1, 2, 2), "narrow: start 2 and length 2");
  CHECK_REFUSED(x.select(0, 2), "select: index 2 is out of range");
  CHECK_REFUSED(x.sum(2), "sum: expected a dimension in [-2, 1], got 2");
  CHECK_REFUSED(x.to(ag::int64).mean(), "mean: expected a floating-point tensor, got int64");
  CHECK_REFUSED(ag::cat({x, x.t()}), "cat: expected shapes that differ only in dimension 0");
  CHECK_REFUSED(matmul(x, x), "matmul: shapes [2, 3] and [2, 3] cannot be multiplied");
  CHECK_REFUSED(matmul(x, x.t().to(ag::float64)), "got float32 and float64");
  CHECK_REFUSED(where(x, x, x), "where: expected a bool condition");
  CHECK_REFUSED(x.item<float>(), "item: expected a tensor of one element, got shape [2, 3]");
  CHECK_REFUSED(x.select(0, 0).add_(x), "add_: expected an operand that broadcasts to [3]");
  CHECK_REFUSED(x.to(ag::int64).mul_(0.5), "mul_: the result is float32");
  CHECK_REFUSED(x.expand({2, 2, 3}).zero_(), "share one address");
  CHECK_REFUSED(ag::zeros({2, -1}), "expected sizes of at least 0");
  CHECK_REFUSED(ag::zeros({1LL << 32, 1LL << 32}), "more bytes than 63 bits can count");
  CHECK_REFUSED(ag::zeros({1}, {.dtype = ag::int64, .requires_grad = true}), "expected a floating-point tensor");
  CHECK_REFUSED(ag::Device{"gpu"}, "expected cpu, cuda or cuda:N, got 'gpu'");
  CHECK_REFUSED(ag::Device{"cuda:-1"}, "got 'cuda:-1'");
  CHECK_REFUSED(ag::zeros({1}, {.device = ag::Device{"cuda:99"}}), "cuda:99");
}

TEST_CASE("tensors print as in PyTorch", "[tensor]") {
  CHECK(fmt::format("{}", ag::tensor({1.5, -20.25})) == "tensor([  1.5000, -20.2500])");
  CHECK(to_string(ag::arange(4).view({2, 2})) == "tensor([[0, 1],\n        [2, 3]])");
  CHECK(to_string(ag::ones({}, {.dtype = ag::float64, .requires_grad = true})) ==
        "tensor(1., dtype=float64, requires_grad=True)");
  CHECK(to_string(ag::tensor({1e-6, 1.0})) == "tensor([1.0000e-06, 1.0000e+00])");
  CHECK(to_string(ag::tensor({true, false})) == "tensor([ True, False])");
  CHECK(to_string(ag::arange(2000)) == "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])");
  CHECK(to_string(ag::zeros({0, 3})) == "tensor([], size=(0, 3))");
}

DEVICE_TEST_CASE("random numbers follow their seed and their distribution", "[tensor]") {
  const ag::TensorOptions here{.device = device};
  ag::manual_seed(7);
  const Tensor uniform = ag::rand({100'000}, here);
  const Tensor normal = ag::randn({100'000}, here);
  const Tensor dice = ag::randint(1, 7, {60'000}, here);
  CHECK(uniform.mean().item<double>() == Approx(0.5).margin(0.005));
  CHECK(normal.mean().item<double>() == Approx(0).margin(0.015));
  CHECK(normal.pow(2).mean().item<double>() == Approx(1).margin(0.02));
  CHECK(normal.pow(4).mean().item<double>() == Approx(3).margin(0.15));
  for (int face = 1; face <= 6; ++face) CHECK((dice == face).sum().item<double>() == Approx(10'000).margin(450));
  CHECK_FALSE(equal(uniform, ag::rand({100'000}, here)));
  CHECK(ag::rand({100'000}, {ag::bfloat16, device}).max().item<double>() < 1);

  ag::manual_seed(7);
  CHECK(equal(uniform, ag::rand({100'000}, here)));
  CHECK(equal(uniform.cpu(), (ag::manual_seed(7), ag::rand({100'000}))));
  ag::manual_seed(8);
  CHECK_FALSE(equal(uniform, ag::rand({100'000}, here)));
  CHECK_REFUSED(ag::randint(3, 3, {1}, here), "expected low < high");
  CHECK_REFUSED(ag::randint(300, {1}, {ag::uint8, device}), "uint8 cannot hold");
}

DEVICE_TEST_CASE("an index out of range is named by the next read, and work goes on", "[tensor]") {
  const Tensor table = ag::arange(6, {.device = device}).view({3, 2});
  const auto rows = [&](const Integers& index) {
    return integers(table.index_select(0, ag::tensor(index, {.device = device})));
  };
  CHECK_REFUSED(rows({0, 3}), "index_select: index 3 is out of range [0, 3)");
  CHECK_REFUSED(rows({-1}), "index -1 is out of range");
  CHECK(rows({2, 0}) == Integers{4, 5, 0, 1});
}
