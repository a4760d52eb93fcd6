#include "harness.hpp"

namespace testing {
namespace {

using cx::detail::Blending;

using Ints = std::vector<std::int32_t>;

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
  const auto upload = [](const Ints& values) {
    return cx::DeviceBuffer<std::int32_t>::from_host(values, gpu().stream);
  };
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
