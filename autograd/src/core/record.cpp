#include "core/record.hpp"

#include <algorithm>
#include <typeinfo>

namespace autograd::detail {
namespace {

bool is_same_step(const Record::Step& a, const Record::Step& b) {
  const Op& first = *a.op;
  const Op& second = *b.op;
  if (a.input_count != b.input_count || a.output_count != b.output_count || typeid(first) != typeid(second)) {
    return false;
  }
  return a.equality != nullptr && a.equality(first, second);
}

}  // namespace

bool Record::has_form_of(const Record& other) const {
  return device == other.device && dims == other.dims && operands == other.operands && buffers == other.buffers &&
         settings == other.settings && std::ranges::equal(steps, other.steps, is_same_step);
}

std::vector<std::int64_t> Record::numbers() const {
  std::vector<std::int64_t> all;
  for (const Step& step : steps) step.op->add_numbers(all);
  return all;
}

std::vector<Trace::Step> Record::unpacked_steps() const {
  auto operand = operands.begin();
  auto dim = dims.begin();
  const auto next_dims = [&](std::size_t rank) {
    const auto first = std::exchange(dim, dim + static_cast<std::ptrdiff_t>(rank));
    return Shape(first, dim);
  };
  const auto next_values = [&](std::size_t count) {
    std::vector<Trace::Value> values(count);
    for (Trace::Value& value : values) {
      const auto& [buffer, offset, rank, dtype] = *operand++;
      value = {buffer, {next_dims(rank), next_dims(rank), offset, dtype, device}};
    }
    return values;
  };
  std::vector<Trace::Step> all;
  all.reserve(steps.size());
  for (const Step& step : steps)
    all.push_back({step.op, next_values(step.input_count), next_values(step.output_count)});
  return all;
}

bool has_overlap(const Record& record, const Binding& binding) {
  struct Extent {
    const std::byte* first;
    const std::byte* end;
    bool is_written;
  };
  std::vector<Extent> extents;
  for (std::size_t b = 0; b < record.buffers.size(); ++b) {
    const Record::Buffer& buffer = record.buffers[b];
    const Place& place = binding.places[b];
    if (buffer.role == Record::Role::argument || (buffer.is_input() && place.storage->is_exposed)) {
      extents.push_back({place.address() + buffer.lead, place.address() + buffer.bytes, buffer.changes > 0});
    }
  }
  return std::ranges::any_of(extents, [&](const Extent& a) {
    return a.is_written && std::ranges::any_of(extents, [&](const Extent& b) {
             return &a != &b && std::less{}(a.first, b.end) && std::less{}(b.first, a.end);
           });
  });
}

}  // namespace autograd::detail
