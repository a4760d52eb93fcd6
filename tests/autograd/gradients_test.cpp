// Every case in cases/, against PyTorch, against finite differences, in every type and from every layout.
#include <algorithm>
#include <numeric>

#include "cases.hpp"
#include "helpers.hpp"

namespace {

using Tensors = std::vector<Tensor>;
using Prepare = std::function<Tensor(const Tensor&)>;

/// The stored tensors named `kind` and a number.
Tensors stored(const Case& test, const std::string& kind) {
  Tensors found;
  const auto next = [&] { return fmt::format("{}/{}{}", test.name, kind, found.size()); };
  while (pytorch().contains(next())) found.push_back(pytorch().at(next()));
  return found;
}

/// The value and then each gradient, from inputs and an incoming gradient that `prepare` has been through.
Tensors evaluate(const Case& test, const Prepare& prepare) {
  Tensors inputs = stored(test, "x");
  for (Tensor& input : inputs) input = prepare(input).detach().requires_grad_();
  Tensors results{test.function(inputs)};
  results[0].backward(prepare(pytorch().at(test.name + "/dy")));
  for (const Tensor& input : inputs) results.push_back(input.grad());
  return results;
}

Tensors pytorch_results(const Case& test) {
  Tensors results = stored(test, "dx");
  results.insert(results.begin(), pytorch().at(test.name + "/y"));
  return results;
}

void check_results(const Tensors& actual, const Tensors& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO("result " << i);
    CHECK(error_between(actual[i], expected[i]) <= tolerance);
  }
}

template <class Body>
void for_each_case(const Body& body) {
  for (const Case& test : cases()) {
    INFO(test.name);
    CHECK_NOTHROW(body(test));
  }
}

/// The same values with the dimensions reversed in memory.
Tensor transposed(const Tensor& x) {
  Shape reversed(x.dim());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return x.permute(reversed).contiguous().permute(reversed);
}

/// The same values with a gap after each.
Tensor spread(const Tensor& x) { return ag::stack({x + 9, x}, -1).select(-1, 1); }

/// The same values, packed, one element past an aligned address.
Tensor shifted(const Tensor& x) {
  return ag::cat({ag::ones({1}, {x.dtype(), x.device()}), x.flatten()}).narrow(0, 1, x.numel()).view(x.shape());
}

/// The first slice, seen many times through a stride of 0.
Tensor expanded(const Tensor& x) { return x.dim() == 0 ? x : x.narrow(-1, 0, 1).expand(x.shape()); }

}  // namespace

DEVICE_TEST_CASE("values and gradients are PyTorch's in float64", "[gradients]") {
  for_each_case([&](const Case& test) {
    check_results(evaluate(test, [&](const Tensor& x) { return x.to(device); }), pytorch_results(test), 1e-12);
  });
}

DEVICE_TEST_CASE("values and gradients are PyTorch's in float32", "[gradients]") {
  for_each_case([&](const Case& test) {
    check_results(evaluate(test, [&](const Tensor& x) { return x.to(device).to(ag::float32); }), pytorch_results(test),
                  5e-6);
  });
}

DEVICE_TEST_CASE("half types agree with float64 on the same rounded inputs", "[gradients]") {
  const ag::DType dtype = GENERATE(ag::float16, ag::bfloat16);
  const double unit_in_last_place = dtype == ag::float16 ? 0x1p-10 : 0x1p-7;
  INFO(to_string(dtype));
  for_each_case([&](const Case& test) {
    const Tensors actual = evaluate(test, [&](const Tensor& x) { return x.to(dtype).to(device); });
    CHECK(std::ranges::all_of(actual, [&](const Tensor& x) { return x.dtype() == dtype && x.device() == device; }));
    check_results(actual, evaluate(test, [&](const Tensor& x) { return x.to(dtype).to(ag::float64); }),
                  4 * unit_in_last_place);
  });
}

DEVICE_TEST_CASE("gradients match finite differences", "[gradients]") {
  constexpr double step = 1e-6;
  for_each_case([&](const Case& test) {
    const Tensors analytic = evaluate(test, [&](const Tensor& x) { return x.to(device); });
    const Reals weights = reals(pytorch().at(test.name + "/dy"));
    Tensors inputs = stored(test, "x");
    for (Tensor& input : inputs) input = input.to(device).clone();

    for (std::size_t k = 0; k < inputs.size(); ++k) {
      Reals slopes;
      for (std::int64_t i = 0; i < inputs[k].numel(); ++i) {
        const Tensor element = inputs[k].view({-1}).select(0, i);
        const auto centre = element.item<double>();
        const auto loss_at = [&](double x) {
          element.fill_(x);
          const Reals y = reals(test.function(inputs));
          return std::inner_product(y.begin(), y.end(), weights.begin(), 0.0);
        };
        slopes.push_back((loss_at(centre + step) - loss_at(centre - step)) / (2 * step));
        element.fill_(centre);
      }
      CHECK(error_between(analytic[k + 1].flatten(), ag::tensor(slopes)) < 1e-7);
    }
  });
}

DEVICE_TEST_CASE("transposed, sliced and misaligned tensors give the same results", "[gradients]") {
  for (const Prepare& rearrange : {Prepare{transposed}, Prepare{spread}, Prepare{shifted}}) {
    for_each_case([&](const Case& test) {
      check_results(evaluate(test, [&](const Tensor& x) { return rearrange(x.to(device)); }), pytorch_results(test),
                    1e-12);
      check_results(evaluate(test, [&](const Tensor& x) { return rearrange(x.to(device).to(ag::float32)); }),
                    pytorch_results(test), 5e-6);
    });
  }
}

DEVICE_TEST_CASE("expanded inputs and gradients give the same as their packed copies", "[gradients]") {
  for_each_case([&](const Case& test) {
    check_results(evaluate(test, [&](const Tensor& x) { return expanded(x.to(device)); }),
                  evaluate(test, [](const Tensor& x) { return expanded(x).contiguous(); }), 1e-12);
  });
}

DEVICE_TEST_CASE("every op gives the same when it is traced and replayed", "[gradients][compile]") {
  for_each_case([&](const Case& test) {
    Tensors inputs = stored(test, "x");
    for (Tensor& input : inputs) input = ag::zeros(input.shape(), {ag::float64, device, true});
    auto step = ag::compile([&](const Tensor& dy) {
      for (const Tensor& input : inputs) input.set_grad({});
      Tensors results{test.function(inputs)};
      results[0].backward(dy);
      for (const Tensor& input : inputs) results.push_back(input.grad());
      return results;
    });
    const Tensor dy = pytorch().at(test.name + "/dy").to(device);
    step(dy * 0);
    for (std::size_t k = 0; k < inputs.size(); ++k) inputs[k].detach().copy_(stored(test, "x")[k]);
    check_results(step(dy), pytorch_results(test), 1e-12);
  });
}
