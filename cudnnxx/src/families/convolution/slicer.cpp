#include "families/convolution/slicer.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/layouts.hpp"
#include "classic/elementwise.hpp"
#include "planner/filter.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail {

namespace {

Layout accumulator_for(const Layout& filter) {
  return packed(compute_type(filter.type()), filter.order(), dims_of(filter));
}

std::size_t sample_bytes(const Layout& layout) { return layout.strides()[0] * size_of(layout.type()); }

}  // namespace

Slicer::Slicer(const ConvolutionProblem& whole) : whole_{whole}, accumulator_{accumulator_for(whole.filter)} {}

std::int64_t Slicer::max_size() const noexcept {
  constexpr std::int64_t limit = std::numeric_limits<std::int32_t>::max();
  const auto samples_within_limit = [&](const Layout& layout) {
    const auto excess = static_cast<std::int64_t>(layout.size()) - limit;
    const std::int64_t stride = layout.strides()[0];
    return excess <= 0 ? batch() : batch() - (excess + stride - 1) / stride;
  };
  return std::max<std::int64_t>(1, std::min(samples_within_limit(whole_.input), samples_within_limit(whole_.output)));
}

std::size_t Slicer::fixed_workspace() const noexcept {
  return accumulates() ? Sequence::footprint(accumulator_.size_bytes()) : 0;
}

Problem Slicer::slice(std::int64_t size) const {
  ConvolutionProblem part = whole_;
  part.input = batch_slice(whole_.input, size);
  part.output = batch_slice(whole_.output, size);
  if (accumulates()) {
    part.filter = accumulator_;
    part.blend = {.alpha = 1, .beta = 1};
  }

  Problem problem = undivided(part);
  if (part.filter.type() != part.input.type()) {
    ConvolutionProblem wide = part;
    wide.convolution.compute = CUDNN_DATA_FLOAT;
    wide.input = packed(CUDNN_DATA_FLOAT, accumulator_.order(), dims_of(part.input));
    wide.output = packed(CUDNN_DATA_FLOAT, accumulator_.order(), dims_of(part.output));
    const std::vector<Staging> stagings{{input_slot, part.input, wide.input, Use::read},
                                        {output_slot, part.output, wide.output, Use::read}};
    problem.candidates = [inner = undivided(wide, true).candidates, stagings](const Target& target, Search search) {
      std::vector<Candidate> engines = inner(target, search);
      for (Candidate& engine : engines) engine = staged(std::move(engine), 3, stagings);
      return engines;
    };
  }
  // A slice finds its part of the batch in memory, not in the L2 cache.
  problem.operand_sets = static_cast<int>(std::min<std::int64_t>(batch() / size, 8));
  return problem;
}

Candidate Slicer::join(std::vector<Part> parts) const {
  // Sizes with more factors of two go first, so that every slice starts as aligned as batch_slice() promised.
  std::ranges::sort(parts, std::greater{}, [](const Part& part) {
    return std::pair{std::countr_zero(static_cast<std::uint64_t>(part.size)), part.size};
  });
  Candidate joined;
  for (const auto& [size, count, engine] : parts) {
    joined.name += fmt::format("{}{} x {} by {}", joined.name.empty() ? "" : " + ", count, size, engine.name);
    joined.numerics = combined(joined.numerics, engine.numerics);
    joined.slices.push_back({size, count, engine.name});
  }
  joined.build = [slicer = *this, parts = std::move(parts)] { return slicer.build(parts); };
  return joined;
}

SharedExecutable Slicer::build(const std::vector<Part>& parts) const {
  auto sequence = std::make_shared<Sequence>();
  std::vector<Ref> operands = Ref::to_slots(3);
  if (accumulates()) {
    operands[filter_slot] = sequence->temporary(accumulator_.size_bytes());
    sequence->add(zero(accumulator_.size_bytes()), {operands[filter_slot]});
  }
  for (const Part& part : parts) {
    const SharedExecutable engine = part.engine.build();
    for (std::int64_t i = 0; i < part.count; ++i) {
      sequence->add(engine, operands);
      operands[input_slot].slot_offset += part.size * sample_bytes(whole_.input);
      operands[output_slot].slot_offset += part.size * sample_bytes(whole_.output);
    }
  }
  if (accumulates()) {
    sequence->add(transform(accumulator_, whole_.filter, whole_.blend), {operands[filter_slot], {.slot = filter_slot}});
  }
  return sequence;
}

}  // namespace cudnnxx::detail
