#include <algorithm>
#include <cmath>

#include "harness.hpp"

namespace testing {
namespace {

using cx::detail::Blending;

using Ints = std::vector<std::int32_t>;

cx::DeviceBuffer<std::int32_t> upload(const Ints& values) {
  return cx::DeviceBuffer<std::int32_t>::from_host(values, gpu().stream);
}

template <class T>
void check_ctc(Ints labels, const Ints& label_lengths, const Ints& input_lengths, std::int64_t longest = 4) {
  const cx::CtcLossOptions options{.steps = 6, .batch = 3, .classes = 5, .max_label_length = longest};
  const cx::CtcLossDescriptor<T> ctc{options};
  INFO(fmt::format("{}; the last sample has {} labels and {} steps", ctc, label_lengths[2], input_lengths[2]));
  labels.resize(3 * longest);
  const cx::CtcTargets targets{labels, label_lengths, input_lengths};
  ctc.check_targets(targets);

  const Layout scores = plain<T>({6, 3, 5});
  const HostTensor x = random_for(scores, -2, 2);
  const reference::Function function = reference::ctc_loss(options, targets);
  const HostTensor expected = reference::evaluate(function, {x})[0];
  const HostTensor gradient = reference::gradients(function, {x}, {HostTensor{{3}, 1}})[0];

  const OnGpu x_gpu{scores, x};
  const std::array ints{upload(labels), upload(label_lengths), upload(input_lengths)};
  for_each_engine([&](const cx::Policy& policy) {
    auto plan = cx::plan_loss(gpu().handle, ctc, policy);
    const OnGpu loss{plain<T>({3})};
    const OnGpu loss_alone{plain<T>({3})};
    const OnGpu dx{scores};
    gpu().run(plan, {.x = x_gpu.as<T>(),
                     .labels = ints[0],
                     .label_lengths = ints[1],
                     .input_lengths = ints[2],
                     .loss = loss.as<T>(),
                     .dx = dx.as<T>()});
    loss.expect("loss by " + plan.engine(), expected);
    dx.expect("dx by " + plan.engine(), gradient);
    gpu().run(plan, {x_gpu.as<T>(), ints[0], ints[1], ints[2], loss_alone.as<T>()});
    loss_alone.expect("loss alone by " + plan.engine(), expected);
    return plan;
  });
}

TEMPLATE_TEST_CASE("the CTC loss matches its definition", "[gpu][ctc]", float, double) {
  NEEDS_GPU();
  check_ctc<TestType>({1, 2, 2, 4, 3, 1, 3}, {4, 1, 2}, {6, 6, 6});
  check_ctc<TestType>({1, 2, 2, 4, 3, 1, 3}, {4, 1, 2}, {6, 1, 4});
  check_ctc<TestType>({1, 2, 3}, {1, 1, 1}, {6, 6, 6}, 1);
  check_ctc<TestType>({1, 2, 2, 4, 3, 1, 3}, {4, 1, 2}, {6, 1, 4}, 300);
  // Too few steps for the labels, and then for the blanks between the repeats.
  check_ctc<TestType>({1, 2, 3, 1, 2, 3}, {2, 1, 3}, {6, 5, 2});
  check_ctc<TestType>({1, 2, 3, 4, 4, 4, 4}, {2, 1, 4}, {6, 6, 6});
  // No labels, and no steps.
  check_ctc<TestType>({4, 2}, {0, 2, 0}, {6, 5, 3});
  check_ctc<TestType>({}, {0, 0, 0}, {1, 0, 6}, 300);
  check_ctc<TestType>({3, 1, 2}, {1, 0, 2}, {0, 4, 6});
}

TEST_CASE("a target out of range on the GPU gives NaN, and spares the samples before it", "[gpu][ctc]") {
  NEEDS_GPU();
  // More classes than a block has threads.
  const cx::CtcLossOptions options{.steps = 3, .batch = 3, .classes = 300, .max_label_length = 2};
  const std::array right{Ints{299, 7, 5, 0, 0, 0}, Ints{0, 1, 2}, Ints{3, 2, 3}};
  const Layout scores = plain<float>({3, 3, 300});
  const HostTensor x = random_for(scores, -2, 2);
  const HostTensor expected = reference::evaluate(reference::ctc_loss(options, {right[0], right[1], right[2]}), {x})[0];
  const OnGpu x_gpu{scores, x};
  const auto plan = cx::plan_loss(gpu().handle, cx::CtcLossDescriptor<float>{options});
  for (const std::size_t spoilt : {0, 1, 2}) {
    for (const std::int32_t value : {-(1 << 30), -1, 300, 1 << 30}) {
      INFO("target " << spoilt << " holds " << value);
      std::array targets = right;
      targets.at(spoilt)[2] = value;
      const std::array ints{upload(targets[0]), upload(targets[1]), upload(targets[2])};
      const OnGpu loss{plain<float>({3}), HostTensor{{3}}};
      const OnGpu dx{scores, x};
      gpu().run(plan, {x_gpu.as<float>(), ints[0], ints[1], ints[2], loss.as<float>(), dx.as<float>()});
      const HostTensor losses = loss.values(), gradient = dx.values();
      CHECK_THAT(losses[0], WithinRel(expected[0], 1e-5));
      CHECK_THAT(losses[1], WithinRel(expected[1], 1e-5));
      CHECK(std::isnan(losses[2]));
      CHECK(std::ranges::count_if(gradient.values, [](double each) { return std::isnan(each); }) == 3 * 300);
    }
  }
}

TEST_CASE("the CTC loss knows its longest labels when planning", "[gpu][ctc]") {
  NEEDS_GPU();
  const auto plan = [](std::int64_t labels, bool deterministic) {
    return cx::plan_loss(
        gpu().handle,
        cx::CtcLossDescriptor<float>{{.steps = 600, .batch = 2, .classes = 5, .max_label_length = labels}},
        {.deterministic = deterministic});
  };
  CHECK_FALSE(plan(255, true).numerics().nondeterministic);
  CHECK_THROWS_AS(plan(256, true), cx::NotSupported);
  CHECK(plan(256, false).numerics().nondeterministic);
  CHECK_THROWS_AS(plan(5000, false), cx::NotSupported);
}

}  // namespace
}  // namespace testing
