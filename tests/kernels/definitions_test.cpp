// What the CPU and the GPU share, checked on the host.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "kernels/functions.hpp"
#include "kernels/random.hpp"
#include "kernels/sort.hpp"
#include "kernels/window.hpp"
#include "support/test.hpp"

using kernels::convert;

TEST_CASE("Philox gives the known answers of the Random123 library") {
  using Bits = std::array<std::uint64_t, 2>;
  constexpr std::uint64_t ones = ~std::uint64_t{0};
  CHECK(kernels::philox(0, 0, 0) == Bits{0xe169c58d'6627e8d5, 0x9b00dbd8'bc57ac4c});
  CHECK(kernels::philox(ones, ones, ones) == Bits{0x41c83b0e'408f276d, 0x6d5451fd'a20bc7c6});
  CHECK(kernels::philox(0x299f31d0'a4093822, 0x85a308d3'243f6a88, 0x03707344'13198a2e) ==
        Bits{0x94fdcceb'd16cfe09, 0x24126ea1'5001e420});
}

TEMPLATE_TEST_CASE("every value of a half type survives a trip through float", "", kernels::Half, kernels::BFloat16) {
  int changed = 0;
  for (unsigned bits = 0; bits <= 0xffff; ++bits) {
    const auto wide = convert<float>(TestType{static_cast<std::uint16_t>(bits)});
    const auto back = convert<TestType>(wide);
    changed += (std::isnan(wide) ? std::isnan(convert<float>(back)) : back.bits == bits) ? 0 : 1;
  }
  CHECK(changed == 0);
}

TEST_CASE("a function's row gives its name, its arity and its types") {
  const kernels::FunctionInfo relu = kernels::info(kernels::Function::relu);
  CHECK(std::string{relu.name} == "relu");
  CHECK(relu.arity == 1);
  CHECK(relu.takes_integers());
}

TEST_CASE("the GPU's steps of sorting give a stable order for any length") {
  const std::int64_t length = GENERATE(1, 64, 65, 128, 200, 321);
  const std::int64_t count = 2 * length;
  std::vector<std::int32_t> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<std::int32_t>(i * 7919 % 23) - 11;
  const kernels::Argsort sort{kernels::Type::int32, 2, length, false, values.data()};

  std::vector<kernels::Argsort::Item> runs(count);
  std::vector<kernels::Argsort::Item> merged(count);
  for (std::int64_t i = 0; i < count; ++i) sort.place<std::int32_t>(i, runs.data());
  for (std::int64_t run = kernels::Argsort::first_run; run < length; run *= 2, runs.swap(merged)) {
    for (std::int64_t i = 0; i < count; ++i) sort.merge(i, run, runs.data(), merged.data());
  }
  for (const std::int64_t first : {std::int64_t{0}, length}) {
    std::vector<std::int64_t> expected(length);
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, {}, [&](std::int64_t i) { return values[first + i]; });
    CHECK(std::equal(expected.begin(), expected.end(), runs.begin() + first,
                     [](std::int64_t index, kernels::Argsort::Item item) { return index == item.index; }));
  }
}

TEST_CASE("the normal distribution function in float is within a rounding of the exact one") {
  double worst = 0;
  for (int i = -40'000; i <= 40'000; ++i) {
    const float x = static_cast<float>(i) / 2048;
    worst = std::max(worst, std::abs(kernels::normal_cdf(x) - kernels::normal_cdf(double{x})));
  }
  CHECK(worst <= std::numeric_limits<float>::epsilon());
  CHECK(kernels::normal_cdf(-1e30F) == 0);
  CHECK(kernels::normal_cdf(std::numeric_limits<float>::infinity()) == 1);
}

TEST_CASE("integer powers are exact") {
  CHECK(kernels::power<std::int64_t>(3, 39) == 4052555153018976267);
  CHECK(kernels::power<std::int64_t>(0, 0) == 1);
  CHECK(kernels::power<std::int64_t>(2, -1) == 0);
  CHECK(kernels::power<std::int64_t>(-1, -3) == -1);
}

TEST_CASE("the outputs over a position are those whose windows span it") {
  const kernels::Window window{.input = 11, .output = 5, .size = 3, .stride = 2, .padding = 1, .dilation = 2};
  for (int position = 0; position < window.input; ++position) {
    for (int at = 0; at < window.output; ++at) {
      const bool spans =
          window.start(at) <= position && position <= window.start(at) + ((window.size - 1) * window.dilation);
      CHECK(spans == (window.over(position).first <= at && at < window.over(position).end));
    }
  }
}
