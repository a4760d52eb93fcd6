#include <fmt/ranges.h>

#include <cudnnxx/convolution/transposed.hpp>

#include "backend/convolution.hpp"
#include "base/errors.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail {

void TransposedConvolution::validate() const {
  for (int axis = 0; axis < convolution.rank; ++axis) {
    require(output_padding[axis] >= 0 && output_padding[axis] < convolution.stride[axis],
            "a transposed convolution's output_padding must be at least 0 and below the stride {}, but it is {}",
            Ints{convolution.stride}.first(convolution.rank), output_padding);
  }
}

Layout TransposedConvolution::output(const Layout& input, const Layout& filter) const {
  const Convolution& c = convolution;
  require(input.dim(1) == filter.dim(0),
          "the input {} has {} channels, but the filter {} of a transposed convolution takes {}", input.dims(),
          input.dim(1), filter.dims(), filter.dim(0));
  require(input.dim(1) % c.groups == 0, "the input's {} channels do not divide into {} groups", input.dim(1), c.groups);

  std::vector dims{input.dim(0), filter.dim(1) * c.groups};
  for (int axis = 0; axis < c.rank; ++axis) {
    std::int64_t steps = 0;
    std::int64_t taps = 0;
    std::int64_t full = 0;
    const bool overflow = __builtin_mul_overflow(input.dim(axis + 2) - 1, c.stride[axis], &steps) ||
                          __builtin_mul_overflow(filter.dim(axis + 2) - 1, c.dilation[axis], &taps) ||
                          __builtin_add_overflow(steps, taps, &full) ||
                          __builtin_add_overflow(full, 1 + output_padding[axis], &full);
    require(!overflow, "in spatial dimension {} the output has more elements than 63 bits can count", axis);
    const std::int64_t cut = c.padding[axis] + c.padding_end[axis];
    require(full > cut, "in spatial dimension {} the padding cuts {} elements from an output of only {}", axis, cut,
            full);
    dims.push_back(full - cut);
  }
  return {input.type(), filter.order(), dims, Alignment{}};
}

std::string TransposedConvolution::to_string() const {
  return fmt::format("transposed {}, output padding {}", convolution.to_string(), output_padding);
}

SharedPlan TransposedConvolution::plan(HandleView handle, Direction direction, const Layout& input,
                                       const Layout& filter, const Policy& policy, Blending blend) const {
  using enum Direction;
  const Direction mirrored = direction == forward ? backward_data : direction == backward_data ? forward : direction;
  const ConvolutionProblem problem{mirrored, convolution, output(input, filter), filter, input, blend};
  PlanState state = *plan_convolution(handle, problem, policy);

  // The caller's input is the mirrored convolution's output, and a run's errors must name it as the caller does.
  state.description = fmt::format("{}, run as {}", to_string(), state.description);
  std::swap(state.slots[input_slot], state.slots[output_slot]);
  state.slots[input_slot].name = direction == backward_data ? "dx" : "x";
  state.slots[output_slot].name = direction == forward ? "y" : "dy";
  const auto exchanged = std::make_shared<Sequence>();
  exchanged->add(state.executable, {{.slot = output_slot}, {.slot = filter_slot}, {.slot = input_slot}});
  state.executable = exchanged;
  return std::make_shared<const PlanState>(std::move(state));
}

}  // namespace cudnnxx::detail
