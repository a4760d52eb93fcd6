#include "backend/convolution.hpp"

#include <algorithm>

#include "backend/graph.hpp"
#include "backend/operations.hpp"
#include "base/layouts.hpp"
#include "classic/elementwise.hpp"
#include "generator/check.hpp"
#include "generator/products.hpp"
#include "planner/faults.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail {

namespace {

std::vector<Candidate> engines(const ConvolutionProblem& problem, const Target& target, Search search,
                               bool float_data) {
  return vetted(problem, target, [&] {
    backend::Graph graph;
    const backend::Descriptor input = graph.operand(input_slot, problem.input);
    const backend::Descriptor filter = graph.operand(filter_slot, problem.filter);
    const backend::Descriptor output = graph.operand(output_slot, problem.output);
    graph.add(backend::convolution(problem.direction, problem.convolution, input, filter, output, problem.blend));
    return graph.candidates(target, search, float_data);
  });
}

/// Engines that read a copy of the input with the uneven part of the padding written out.
std::vector<Candidate> engines_on_padded_copy(const ConvolutionProblem& problem, const Target& target, Search search,
                                              bool float_data) {
  ConvolutionProblem even = problem;
  const Convolution& given = problem.convolution;
  std::vector dims = dims_of(problem.input);
  for (int axis = 0; axis < given.rank; ++axis) {
    even.convolution.padding[axis] = std::min(given.padding[axis], given.padding_end[axis]);
    dims[axis + 2] += std::abs(given.padding[axis] - given.padding_end[axis]);
  }
  even.convolution.padding_end = even.convolution.padding;
  even.input = packed(problem.input.type(), problem.filter.order(), dims);

  const std::size_t element = size_of(even.input.type());
  const Layout interior{even.input.type(), problem.input.dims(), even.input.strides(), Alignment{element}};
  std::size_t offset = 0;
  for (int axis = 0; axis < given.rank; ++axis) {
    offset += (given.padding[axis] - even.convolution.padding[axis]) * even.input.strides()[axis + 2] * element;
  }

  const auto pad_first = [input = problem.input, bytes = even.input.size_bytes(), interior,
                          offset](SharedExecutable engine) {
    auto sequence = std::make_shared<Sequence>();
    const Ref copy = sequence->temporary(bytes);
    sequence->add(zero(bytes), {copy});
    sequence->add(transform(input, interior), {{.slot = input_slot}, {.temporary = *copy.temporary + offset}});
    sequence->add(std::move(engine), {copy, {.slot = filter_slot}, {.slot = output_slot}});
    return sequence;
  };
  std::vector<Candidate> candidates = engines(even, target, search, float_data);
  for (Candidate& candidate : candidates) {
    candidate.name += ":padded";
    candidate = wrapped(std::move(candidate), pad_first);
  }
  return candidates;
}

Check check_of(const ConvolutionProblem& problem, const Target& target) {
  const std::vector<Slot> slots = slots_of(problem);
  std::vector<generator::Term> factors;
  generator::Term place;
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    (slots[slot].use == Use::read ? factors.emplace_back() : place) = generator::operand(slot, slots[slot]);
  }
  const Layout sums{compute_type(place->type), place->dims, place->strides, Alignment{}};
  const generator::Term result =
      generator::convolution(problem.direction, problem.convolution, factors[0], factors[1], sums);
  return generator::checker(target, slots, {blended(result, place, problem.blend)}, true);
}

}  // namespace

std::vector<Slot> slots_of(const ConvolutionProblem& problem) {
  const Layout &x = problem.input, &w = problem.filter, &y = problem.output;
  if (problem.direction == Direction::forward) return {{"x", x}, {"w", w}, {"y", y, Use::write}};
  if (problem.direction == Direction::backward_data) return {{"dx", x, Use::write}, {"w", w}, {"dy", y}};
  return {{"x", x}, {"dw", w, Use::write}, {"dy", y}};
}

Problem undivided(const ConvolutionProblem& convolution, bool exact_in_tf32) {
  const bool float_data = convolution.input.type() == CUDNN_DATA_FLOAT && !exact_in_tf32;
  const auto candidates = [problem = normalised(convolution), float_data](const Target& target, Search search) {
    std::vector<Candidate> all = engines(problem, target, search, float_data);
    if (problem.direction == Direction::backward_filter &&
        problem.convolution.padding != problem.convolution.padding_end) {
      std::ranges::move(engines_on_padded_copy(problem, target, search, float_data), std::back_inserter(all));
    }
    return all;
  };
  return {convolution.to_string() + (exact_in_tf32 ? ", widened from a half type" : ""), slots_of(convolution),
          candidates, 1, std::bind_front(check_of, convolution)};
}

}  // namespace cudnnxx::detail
