#include "convolution/engines.hpp"

#include "backend/graph.hpp"
#include "backend/operations.hpp"

namespace cudnnxx::detail {

Problem undivided(const ConvolutionProblem& convolution, bool exact_in_tf32) {
  const auto candidates = [problem = normalised(convolution), exact_in_tf32](const Target& target, Search search) {
    backend::Graph graph;
    const backend::Descriptor input = graph.operand(input_slot, problem.input);
    const backend::Descriptor filter = graph.operand(filter_slot, problem.filter);
    const backend::Descriptor output = graph.operand(output_slot, problem.output);
    graph.add(backend::convolution(problem.direction, problem.convolution, input, filter, output, problem.blend));
    return graph.candidates(target, search, problem.input.type() == CUDNN_DATA_FLOAT && !exact_in_tf32);
  };
  return {convolution.to_string() + (exact_in_tf32 ? ", widened from a half type" : ""), slots_of(convolution),
          candidates};
}

}  // namespace cudnnxx::detail
