#include "data/fields.hpp"

#include "base/check.hpp"
#include "base/layout.hpp"

namespace autograd::detail {
namespace {

std::string describe_field(const StateDict& fields, const std::string& name) {
  return fields.contains(name) ? fmt::format("{} {}", fields.at(name).dtype(), fields.at(name).shape()) : "undefined";
}

}  // namespace

StateDict fields_of(std::string_view op, const data::Example& example) {
  StateDict all;
  if (example.input.defined()) all.insert_or_assign("input", example.input);
  if (example.target.defined()) all.insert_or_assign("target", example.target);
  for (const auto& [name, value] : example.fields) {
    require(name != "input" && name != "target", op, "set an example's `{0}`, not a further field named '{0}'", name);
    if (value.defined()) all.insert_or_assign(name, value);
  }
  require(!all.empty(), op, "the input of an example is undefined, and it has no other field");
  return all;
}

void check_alike(std::string_view op, const Numbered& example, const Numbered& sample,
                 const std::map<std::string, data::Padding>& paddings) {
  const auto refuse_field = [&](const std::string& name, std::string_view advice) {
    fail(op, "the {} of example {} is {}, but that of example {} is {}{}", name, example.number,
         describe_field(example.fields, name), sample.number, describe_field(sample.fields, name), advice);
  };
  for (const auto& [name, value] : example.fields) {
    if (!sample.fields.contains(name)) refuse_field(name, "");
  }
  for (const auto& [name, wanted] : sample.fields) {
    if (!example.fields.contains(name)) refuse_field(name, "");
    const Tensor& value = example.fields.at(name);
    if (value.dtype() != wanted.dtype() || value.dim() != wanted.dim()) refuse_field(name, "");
    Shape shape = value.shape();
    if (const auto padding = paddings.find(name); padding != paddings.end()) {
      for (const std::int64_t dim : padding->second.dims) shape[wrap_dim(op, dim, value.dim())] = wanted.size(dim);
    }
    if (shape != wanted.shape()) refuse_field(name, "; name the field and the dimensions that vary to pad_collate");
  }
}

}  // namespace autograd::detail
