#include "ops/fused_pointwise.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/launch.hpp"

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
  std::size_t target = read_count_;
  for (const Output& output : outputs_)
    results.push_back(output.fresh ? Result{*output.fresh} : Result::in_place(target++));  // NOLINT(*-vector-operation)
  return results;
}

void FusedPointwise::run(TensorSpan inputs, TensorSpan outputs) const {
  Tensors tensors(inputs.begin(), inputs.begin() + read_count_);
  tensors.insert(tensors.end(), outputs.begin(), outputs.end());
  std::vector<FormulaCall::Array> arrays;
  for (const Tensor& tensor : tensors) arrays.push_back({data_of(tensor), tensor.dtype()});

  // Walk the first output in memory order, and merge neighbouring dimensions that every operand walks evenly.
  const Layout& lead = layout_of(outputs[0]);
  const Shape order = lead.order();
  Shape sizes;
  // NOLINTNEXTLINE(modernize-loop-convert)
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    if (lead.shape[*d] == 1) continue;
    bool merges = !sizes.empty();
    for (std::size_t k = 0; merges && k < arrays.size(); ++k) {
      merges = layout_of(tensors[k]).strides[*d] == arrays[k].strides.back() * sizes.back();
    }
    if (merges) {
      sizes.back() *= lead.shape[*d];
      continue;
    }
    sizes.push_back(lead.shape[*d]);
    for (std::size_t k = 0; k < arrays.size(); ++k) arrays[k].strides.push_back(layout_of(tensors[k]).strides[*d]);
  }
  if (sizes.empty()) {
    sizes = {1};
    for (FormulaCall::Array& array : arrays) array.strides = {1};
  }
  const auto split = arrays.begin() + read_count_;
  launch(lead.device, FormulaCall{formula_, std::move(sizes), {arrays.begin(), split}, {split, arrays.end()}});
}

}  // namespace autograd::detail
