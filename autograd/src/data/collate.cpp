#include "autograd/data/collate.hpp"

#include <algorithm>

#include "autograd/creation.hpp"
#include "base/check.hpp"
#include "base/layout.hpp"
#include "data/fields.hpp"

namespace autograd::data {
namespace {

Tensor stack_padded(const std::vector<detail::Numbered>& examples, const std::string& name, const Padding& padding) {
  const Tensor& first = examples.front().fields.at(name);
  Shape shape = first.shape();
  for (const std::int64_t dim : padding.dims) {
    std::int64_t& size = shape[detail::wrap_dim("pad_collate", dim, first.dim())];
    for (const auto& [fields, number] : examples) size = std::max(size, fields.at(name).size(dim));
    size = kernels::ceil_div(size, padding.multiple) * padding.multiple;
  }
  shape.insert(shape.begin(), std::ssize(examples));
  Tensor batch = full(shape, padding.value, {first.dtype(), first.device()});
  for (const auto& [fields, number] : examples) {
    const Tensor& value = fields.at(name);
    Tensor part = batch.select(0, number);
    for (const std::int64_t dim : padding.dims) {
      part = part.narrow(dim, padding.left ? part.size(dim) - value.size(dim) : 0, value.size(dim));
    }
    part.copy_(value.detach());
  }
  return batch;
}

}  // namespace

Collate pad_collate(std::map<std::string, Padding> paddings) {
  using detail::require;
  for (const auto& [name, padding] : paddings) {
    require(padding.multiple > 0 && padding.multiple <= INT32_MAX, "pad_collate",
            "expected a multiple in [1, 2^31) for '{}', got {}", name, padding.multiple);
  }
  return [paddings = std::move(paddings)](const std::vector<Example>& batch) {
    require(!batch.empty(), "pad_collate", "expected at least one example");
    std::vector<detail::Numbered> examples;
    examples.reserve(batch.size());
    for (const Example& example : batch)
      examples.push_back({detail::fields_of("pad_collate", example), std::ssize(examples)});
    const StateDict& first = examples.front().fields;
    for (const auto& [name, padding] : paddings) {
      require(first.contains(name), "pad_collate", "the examples have no field '{}'", name);
      require(first.at(name).dim() > 0, "pad_collate", "the field '{}' has no dimension to pad", name);
    }
    for (const detail::Numbered& example : examples)
      detail::check_alike("pad_collate, in a batch", example, examples.front(), paddings);
    return detail::example_of(first, [&](const std::string& name, const Tensor& /*value*/) {
      return stack_padded(examples, name, paddings.contains(name) ? paddings.at(name) : Padding{.dims = {}});
    });
  };
}

}  // namespace autograd::data
