#include <fmt/ranges.h>

#include <algorithm>

#include "base/layouts.hpp"
#include "planner/checks.hpp"
#include "untyped/signature.hpp"

namespace cudnnxx {

namespace detail {

Signature::Signature(const std::vector<Slot>& described) : slot_count{described.size()} {
  using enum untyped::Parameter::Role;
  for (const Slot& slot : described) {
    slots.push_back(parameters.size());
    parameters.push_back({slot.name, untyped::Layout{slot.layout},
                          slot.use == Use::host_scalar ? number
                          : slot.use == Use::read      ? read
                                                       : written});
  }
}

void Signature::remove(std::string_view name) {
  const auto found = std::ranges::find(parameters, name, &untyped::Parameter::name);
  if (found == parameters.end()) return;
  slots.erase(slots.begin() + (found - parameters.begin()));
  parameters.erase(found);
}

void require_element(cudnnDataType_t type) {
  require(name_of(type) != "unknown", "cuDNN's data type {} is no element type of cudnnxx", static_cast<int>(type));
}

void require_images(std::string_view operation, const Layout& x) {
  require(x.rank() >= 3 && x.rank() <= 5, "{} takes a tensor of rank 3, 4 or 5, but got {}", operation, x.to_string());
}

void require_same_format(std::string_view operation, const Layout& a, const Layout& b) {
  require(a.rank() == b.rank(), "{}: {} and {} must have the same rank", operation, a.to_string(), b.to_string());
  require(a.order() == b.order() || a.order() == Order::strided || b.order() == Order::strided,
          "{}: {} and {} must have the same format, or one be strided", operation, a.to_string(), b.to_string());
}

untyped::Extents spatial(std::string_view name, const untyped::Extents& given, const Layout& images,
                         const untyped::Extents& otherwise) {
  const untyped::Extents& values = given.empty() ? otherwise : given;
  require(std::ssize(values) == images.rank() - 2, "{} needs one value for each spatial dimension of {}, but it is {}",
          name, images.to_string(), values);
  return values;
}

}  // namespace detail

namespace untyped {

namespace {

using detail::require;

/// With one sample in place of none.
Extents checked_dims(cudnnDataType_t type, Extents dims) {
  detail::require_element(type);
  require(!dims.empty() && dims.size() <= CUDNN_DIM_MAX, "a tensor has 1 to 8 dimensions, but these are {}", dims);
  if (dims[0] == 0) dims[0] = 1;
  return dims;
}

detail::Layout packed_layout(cudnnDataType_t type, Order order, const Extents& dims, Alignment alignment) {
  const bool has_formats = dims.size() >= 3 && dims.size() <= 5;
  require(order == Order::channels_first || (order == Order::channels_last && has_formats),
          "a packed tensor of {} must have its channels first or, at ranks 3 to 5, last", dims);
  const detail::Layout packed{type, order, dims, alignment};
  return has_formats ? packed : detail::Layout{type, dims, packed.strides(), alignment};
}

std::string_view pair_of(const Parameter& parameter) {
  return std::string_view{parameter.name}.substr(0, parameter.name.find('.'));
}

std::vector<std::string_view> names_of(std::span<const Parameter> parameters) {
  std::vector<std::string_view> names(parameters.size());
  std::ranges::transform(parameters, names.begin(), &Parameter::name);
  return names;
}

}  // namespace

Layout::Layout(cudnnDataType_t type, Order order, const Extents& dims, Alignment alignment, Location where)
    : layout_{detail::at(where, [&] { return packed_layout(type, order, checked_dims(type, dims), alignment); })},
      is_empty_{dims[0] == 0} {}

Layout::Layout(cudnnDataType_t type, const Extents& dims, const Extents& strides, Alignment alignment, Location where)
    : layout_{detail::at(where,
                         [&] {
                           require(strides.size() == dims.size(),
                                   "{} needs a stride for each dimension, but they are {}", dims, strides);
                           return detail::Layout{type, checked_dims(type, dims), strides, alignment};
                         })},
      is_empty_{dims[0] == 0} {}

Extents Layout::dims() const {
  Extents dims = dims_of(layout_);
  if (is_empty_) dims[0] = 0;
  return dims;
}

Extents Layout::strides() const { return {layout_.strides().begin(), layout_.strides().end()}; }

std::string Layout::to_string() const { return (is_empty_ ? "an empty batch of " : "") + layout_.to_string(); }

Plan::Plan(detail::SharedPlan state, detail::Signature signature)
    : cudnnxx::Plan{std::move(state)}, signature_{std::make_shared<detail::Signature>(std::move(signature))} {}

std::span<const Parameter> Plan::parameters() const& noexcept { return signature_->parameters; }

void Plan::operator()(HandleView handle, std::span<const Operand> operands, DeviceSpan<std::byte> workspace,
                      Location where) const {
  const std::span<const Parameter> all = parameters();
  std::array<detail::Memory, detail::max_slots> memory;
  std::array<float, detail::max_slots> floats;
  std::array<bool, detail::max_slots> is_given{};

  const auto bind = [&](const Operand& operand, const Parameter& parameter, std::size_t slot) {
    const std::string_view name = operand.name_;
    const cudnnDataType_t type = parameter.layout.type();
    const bool is_number = parameter.role == Parameter::Role::number;
    require(operand.memory_.present != is_number, "{} must be {}", name, is_number ? "a number" : "device memory");
    if (is_number) {
      if (std::ranges::count(signature_->averaging_factors, slot) > 0) detail::check_averaging_factor(operand.number_);
      void* const wide = const_cast<double*>(&operand.number_);
      memory[slot] = {type == CUDNN_DATA_DOUBLE ? wide : &(floats[slot] = static_cast<float>(operand.number_)), 1,
                      true};
      return;
    }
    require(operand.type_ == type, "{} must hold {}, but it holds {}", name, detail::name_of(type),
            detail::name_of(operand.type_));
    require(!operand.is_const_ || parameter.role == Parameter::Role::read, "{} is written, so it cannot be const",
            name);
    if (parameter.layout.size() > 0) memory[slot] = operand.memory_;
  };

  detail::at(where, [&] {
    for (const Operand& operand : operands) {
      const auto i = static_cast<std::size_t>(std::ranges::find(all, operand.name_, &Parameter::name) - all.begin());
      if (i == all.size()) {
        throw InvalidArgument{
            fmt::format("the plan has no operand {}; it takes {}", operand.name_, fmt::join(names_of(all), ", "))};
      }
      require(!std::exchange(is_given[i], true), "{} is given twice", operand.name_);
      bind(operand, all[i], signature_->slots[i]);
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (is_given[i]) continue;
      require(all[i].is_optional, "the required operand {} was left out", all[i].name);
      for (std::size_t j = 0; j < all.size(); ++j) {
        require(!is_given[j] || pair_of(all[j]) != pair_of(all[i]), "{} needs {} too", all[j].name, all[i].name);
      }
      // The one number that is optional is batch norm's.
      static constexpr double averaging_factor = 0.1;
      if (all[i].role == Parameter::Role::number) {
        memory[signature_->slots[i]] = {const_cast<double*>(&averaging_factor), 1, true};
      }
    }
    run(handle, std::span{memory}.first(signature_->slot_count), workspace);
  });
}

}  // namespace untyped

}  // namespace cudnnxx
