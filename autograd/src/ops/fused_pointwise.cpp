#include "ops/fused_pointwise.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/launch.hpp"
#include "ops/merged_dims.hpp"

namespace autograd::detail {
namespace {

std::string fused_name(const std::vector<Formula::Node>& nodes) {
  constexpr std::size_t most = 6;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(nodes.size(), most); ++i)
    names.emplace_back(kernels::info(nodes[i].function).name);
  if (nodes.size() > most) names.push_back(fmt::format("and {} more", nodes.size() - most));
  return fmt::format("fused[{}]", fmt::join(names, " "));
}

}  // namespace

FusedPointwise::FusedPointwise(std::vector<Formula::Node> nodes, std::vector<Output> outputs, std::size_t read_count)
    : formula_{std::move(nodes)},
      outputs_(std::move(outputs)),
      read_count_(static_cast<std::ptrdiff_t>(read_count)),
      name_(fused_name(formula_.nodes)) {
  for (const Output& output : outputs_) formula_.outputs.push_back(output.node);
}

std::vector<Result> FusedPointwise::infer(TensorSpan /*inputs*/) const {
  std::vector<Result> results;
  results.reserve(outputs_.size());
  std::size_t target = read_count_;
  for (const Output& output : outputs_) {
    results.push_back(output.fresh ? Result{*output.fresh} : Result::in_place(target++));
  }
  return results;
}

void FusedPointwise::run(TensorSpan inputs, TensorSpan outputs) const {
  std::vector<FormulaCall::Array> arrays;
  std::vector<const Layout*> layouts;
  for (const TensorSpan tensors : {inputs.first(read_count_), outputs}) {
    for (const Tensor& tensor : tensors) {
      arrays.push_back({data_of(tensor), tensor.dtype()});
      layouts.push_back(&layout_of(tensor));
    }
  }

  const Layout& lead = layout_of(outputs[0]);
  Shape sizes;
  for_each_merged_dim(lead, layouts, [&](std::int64_t size, std::int64_t d) {
    sizes.push_back(size);
    for (std::size_t k = 0; k < arrays.size(); ++k) arrays[k].strides.push_back(layouts[k]->strides[d]);
  });
  if (sizes.empty()) {
    sizes = {1};
    for (FormulaCall::Array& array : arrays) array.strides = {1};
  }
  const auto split = arrays.begin() + read_count_;
  launch(lead.device, FormulaCall{formula_, std::move(sizes), {arrays.begin(), split}, {split, arrays.end()}});
}

}  // namespace autograd::detail
