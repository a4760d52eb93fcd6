// Every case in cases/, against PyTorch, against finite differences, in every type and from every layout.
// With CASES in the environment, only those whose names hold one of its comma-separated parts are run.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>
#include <sstream>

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

/// The value and then each gradient.
Tensors evaluate(const Case& test, Tensors inputs, const Tensor& incoming) {
  for (Tensor& input : inputs) input = input.detach().requires_grad_();
  Tensors results{test.function(inputs)};
  results[0].backward(incoming);
  for (const Tensor& input : inputs) results.push_back(input.grad());
  return results;
}

Tensors prepared(Tensors tensors, const Prepare& prepare) {
  for (Tensor& tensor : tensors) tensor = prepare(tensor);
  return tensors;
}

/// The same, from the stored inputs and incoming gradient, once `prepare` has been through them.
Tensors evaluate(const Case& test, const Prepare& prepare) {
  return evaluate(test, prepared(stored(test, "x"), prepare), prepare(pytorch().at(test.name + "/dy")));
}

Tensors pytorch_results(const Case& test) {
  Tensors results = stored(test, "dx");
  results.insert(results.begin(), pytorch().at(test.name + "/y"));
  return results;
}

void check_results(const Tensors& actual, const Tensors& expected, double tolerance, double least_scale = 0) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO("result " << i);
    CHECK(error_between(actual[i], expected[i], least_scale) <= tolerance);
  }
}

bool is_chosen(const Case& test) {
  const char* const chosen = std::getenv("CASES");
  if (chosen == nullptr) return true;
  std::istringstream parts{chosen};
  for (std::string part; std::getline(parts, part, ',');) {
    if (test.name.find(part) != std::string::npos) return true;
  }
  return false;
}

void for_each_case(const std::function<void(const Case&)>& body) {
  for (const Case& test : cases()) {
    if (!is_chosen(test)) continue;
    INFO(test.name);
    CHECK_NOTHROW(body(test));
  }
}

constexpr double step = 1e-6;

/// A random direction in which to move `x`. It leaves the engine's generator to the cases.
Tensor direction_for(const Tensor& x, std::mt19937& engine) {
  Reals values(x.numel());
  std::ranges::generate(values, [&] { return std::uniform_real_distribution{-1.0, 1.0}(engine); });
  return ag::tensor(values, {.device = x.device()}).view(x.shape());
}

Tensors moved(Tensors inputs, const Tensors& directions, double distance) {
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (directions[k].defined()) inputs[k] = inputs[k].detach() + (directions[k] * distance);
  }
  return inputs;
}

double dot(const Tensor& a, const Tensor& b) {
  const Reals values = reals(a);
  return std::inner_product(values.begin(), values.end(), reals(b).begin(), 0.0);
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

DEVICE_TEST_CASE("gradients match finite differences along a random direction for each input", "[gradients]") {
  for_each_case([&](const Case& test) {
    std::mt19937 engine;
    const Tensors inputs = prepared(stored(test, "x"), [&](const Tensor& x) { return x.to(device); });
    const Tensor dy = pytorch().at(test.name + "/dy").to(device);
    const Tensors analytic = evaluate(test, inputs, dy);
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      INFO("input " << k);
      Tensors directions(inputs.size());
      directions[k] = direction_for(inputs[k], engine);
      const auto loss_at = [&](double distance) { return dot(test.function(moved(inputs, directions, distance)), dy); };
      const double slope = (loss_at(step) - loss_at(-step)) / (2 * step);
      CHECK(dot(analytic[k + 1], directions[k]) == Approx(slope).epsilon(1e-7).margin(1e-7));
    }
  });
}

// For L = <dy, y(x)> and a direction v, the gradient of <v, dL/dx> is (J v, H v) for (dy, x). Those are also the rates
// at which y and dL/dx change along v, so two more evaluations check every element of both.
DEVICE_TEST_CASE("second derivatives match finite differences of the first", "[gradients][second]") {
  for_each_case([&](const Case& test) {
    if (!test.no_second_derivative.empty()) return;
    const Prepare leaf = [&](const Tensor& x) { return x.to(device).detach().requires_grad_(); };
    Tensors variables = prepared(stored(test, "x"), leaf);
    const Tensors inputs = variables;
    const Tensor dy = *variables.insert(variables.begin(), leaf(pytorch().at(test.name + "/dy")));

    Tensors first{test.function(inputs)};
    std::ranges::copy(ag::grad({first[0]}, inputs, {.grad_outputs = {dy}, .create_graph = true}),
                      std::back_inserter(first));
    check_results(first, pytorch_results(test), 1e-12);

    std::mt19937 engine;
    const Tensors directions = prepared(inputs, [&](const Tensor& x) { return direction_for(x, engine); });
    Tensor along = (dy * 0).sum();
    for (std::size_t k = 0; k < inputs.size(); ++k) along = along + (first[k + 1] * directions[k]).sum();
    Tensors second = ag::grad({along}, variables, {.allow_unused = true});

    const Tensors above = evaluate(test, moved(inputs, directions, step), dy.detach());
    const Tensors below = evaluate(test, moved(inputs, directions, -step), dy.detach());
    Tensors rates;
    for (std::size_t i = 0; i < second.size(); ++i) {
      if (!second[i].defined()) second[i] = zeros_like(variables[i]);
      rates.push_back((above[i].detach() - below[i].detach()) / (2 * step));
    }
    check_results(second, rates, 1e-7);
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
    // Equal inputs make some gradients 0 but for a rounding, which has no scale of its own.
    check_results(evaluate(test, [&](const Tensor& x) { return expanded(x.to(device)); }),
                  evaluate(test, [](const Tensor& x) { return expanded(x).contiguous(); }), 1e-12, 1e-3);
  });
}

DEVICE_TEST_CASE("every op gives the same when it is traced and replayed", "[gradients][compile]") {
  for_each_case([&](const Case& test) {
    Tensors inputs = stored(test, "x");
    for (Tensor& input : inputs) input = ag::zeros(input.shape(), {ag::float64, device, true});
    auto compiled = ag::compile([&](const Tensor& dy) {
      for (const Tensor& input : inputs) input.set_grad({});
      Tensors results{test.function(inputs)};
      results[0].backward(dy);
      for (const Tensor& input : inputs) results.push_back(input.grad());
      return results;
    });
    const Tensor dy = pytorch().at(test.name + "/dy").to(device);
    compiled(dy * 0);
    for (std::size_t k = 0; k < inputs.size(); ++k) inputs[k].detach().copy_(stored(test, "x")[k]);
    const std::int64_t traces = compiled.trace_count();
    check_results(compiled(dy.clone()), pytorch_results(test), 1e-12);
    CHECK(compiled.trace_count() == traces);
    CHECK_THAT(compiled.trace(), !ContainsSubstring("eagerly"));
  });
}
