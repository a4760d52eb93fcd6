#include "harness.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace testing {

namespace {

bool is_byte(const Layout& layout) { return cx::detail::size_of(layout.type()) == 1; }

}  // namespace

OnGpu::OnGpu(const Layout& layout)
    : layout_{layout},
      offset_{layout.alignment().bytes % cx::Alignment::full},
      buffer_{offset_ + layout.size_bytes(), gpu().stream} {
  cx::check(cudaMemsetAsync(buffer_.data(), 0xff, buffer_.size(), gpu().stream.native()), "poisoning a buffer");
}

OnGpu::OnGpu(const Layout& layout, const HostTensor& values) : OnGpu{layout} {
  std::vector memory = to_memory(values, layout);
  memory.insert(memory.begin(), offset_, std::byte{});
  buffer_.copy_from_host(memory);
}

HostTensor OnGpu::values() const {
  std::vector memory = buffer_.to_host();
  memory.erase(memory.begin(), memory.begin() + offset_);
  HostTensor result = from_memory(memory.data(), layout_);
  const bool has_nan = std::ranges::any_of(result.values, [](double value) { return std::isnan(value); });
  const bool gaps_untouched = has_nan || to_memory(result, layout_) == memory;
  CHECK(gaps_untouched);
  return result;
}

void OnGpu::expect(const std::string& name, const HostTensor& expected, double slack) const {
  const HostTensor actual = values();
  const auto start = [](const HostTensor& t) { return std::span{t.values}.first(std::min<std::size_t>(t.size(), 6)); };
  INFO(fmt::format("{} starts {:.5}, for {:.5}", name, fmt::join(start(actual), " "), fmt::join(start(expected), " ")));
  if (!is_byte(layout_)) {
    CHECK(relative_error(actual, expected) <= slack * tolerance(layout_.type()));
    return;
  }
  double furthest = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    furthest = std::max(furthest, std::abs(actual[i] - std::clamp(expected[i], -128.0, 127.0)));
  }
  CHECK(furthest <= 0.5001);
}

HostTensor random_for(const Layout& layout, double low, double high) {
  const double scale = is_byte(layout) ? 100 : 1;
  return random({layout.dims().begin(), layout.dims().end()}, layout.type(), low * scale, high * scale);
}

HostTensor distinct_for(const Layout& layout) {
  HostTensor tensor{{layout.dims().begin(), layout.dims().end()}};
  for (std::size_t i = 0; i < tensor.size(); ++i) {
    const int step = static_cast<int>(i * 37 % 251) + 1;
    tensor[i] = is_byte(layout) ? step - 126 : (step % 2 == 0 ? step : -step) / 256.0;
  }
  return tensor;
}

void for_each_engine(const std::function<cx::Plan(const cx::Policy&)>& attempt, cx::Policy policy) {
  while (true) {
    try {
      policy.exclude.push_back(attempt(policy).engine());
    } catch (const cx::NotSupported& error) {
      // One that the planner did not foresee would come from the run.
      if (policy.exclude.empty() || !error.message().starts_with("no engine fits")) FAIL_CHECK(error.what());
      return;
    } catch (const cx::Error& error) {
      FAIL_CHECK(error.what());
      return;
    }
  }
}

void check_blended(const std::vector<Expected>& expected, const Attempt& attempt) {
  for (const cx::detail::Blending blend : {cx::detail::Blending{}, {1.5, -0.75}}) {
    for_each_engine([&](const cx::Policy& policy) {
      std::vector<HostTensor> priors;
      Outputs outputs;
      for (const Expected& output : expected) {
        priors.push_back(random_for(output.layout));
        outputs.push_back(blend.beta == 0 ? OnGpu{output.layout} : OnGpu{output.layout, priors.back()});
      }
      const cx::Plan plan = attempt(policy, blend, outputs);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        outputs[i].expect(fmt::format("{} by {} with beta {}", expected[i].name, plan.engine(), blend.beta),
                          blended(expected[i].values, priors[i], blend.alpha, blend.beta));
      }
      return plan;
    });
  }
}

}  // namespace testing
