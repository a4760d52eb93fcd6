#include "image.hpp"

#include <algorithm>
#include <cmath>

#include "planner/sequence.hpp"

namespace testing {

namespace {

using cx::detail::Slot;
using cx::detail::Use;

constexpr std::byte untouched{0xff};

struct ErasedRun : cx::Plan {
  using Plan::Plan;
  using Plan::run;
};

}  // namespace

Image::Image(const Model& model, const std::vector<Slot>& slots, std::size_t workspace_size, bool in_place)
    : model_{model}, slots_{slots}, workspace_size_{workspace_size} {
  const auto reserve = [&](std::size_t size, std::size_t misalignment) {
    constexpr std::size_t guard = 1024;
    offsets_.push_back(bytes_.size() + guard + misalignment);
    bytes_.resize(cx::detail::Sequence::footprint(offsets_.back() + size + guard), untouched);
  };
  for (const Slot& slot : slots) {
    reserve(slot.layout.size_bytes(), slot.layout.alignment().bytes % cx::Alignment::full);
    if (model.given.contains(slot.name)) {
      std::ranges::copy(to_memory(model.given.at(slot.name), slot.layout), &bytes_[offsets_.back()]);
    }
  }
  reserve(workspace_size, 0);
  for (std::size_t i = 0; in_place && i < slots.size(); ++i) {
    for (const std::size_t input : slots[i].may_replace) {
      const bool is_aligned = offsets_[input] % slots[i].layout.alignment().bytes == 0;
      if (is_aligned && std::ranges::count(offsets_, offsets_[input]) == 1) offsets_[i] = offsets_[input];
    }
  }
  before_ = bytes_;
}

void Image::run_on_gpu(const cx::detail::SharedPlan& plan) {
  auto device = cx::Workspace::from_host(bytes_, gpu().stream);
  std::vector<cx::detail::Memory> operands;
  for (std::size_t i = 0; const Slot& slot : slots_) {
    std::byte* const start = slot.use == Use::host_scalar ? bytes_.data() : device.data();
    operands.push_back({start + offsets_[i++], slot.layout.size(), true});
  }
  ErasedRun{plan}.run(gpu().handle, operands, device.span().subspan(offsets_.back(), workspace_size_));
  bytes_ = device.to_host();
}

void Image::run_on_host(const std::function<void(cx::detail::Pointers, void*)>& run) {
  std::vector<void*> pointers;
  pointers.reserve(offsets_.size());
  for (const std::size_t offset : offsets_) pointers.push_back(&bytes_[offset]);
  run(std::span{pointers}.first(slots_.size()), pointers.back());
}

std::string Image::fault() const {
  std::vector<bool> may_change(bytes_.size());
  std::fill_n(may_change.begin() + static_cast<std::ptrdiff_t>(offsets_.back()), workspace_size_, true);
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    const auto& [name, layout] = std::tie(slots_[slot].name, slots_[slot].layout);
    if (slots_[slot].use != Use::write) continue;
    const Bounded& expected = model_.expected.at(name);
    const HostTensor got = from_memory(&bytes_[offsets_[slot]], layout);
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (distance(got[i], expected.value[i]) <= expected.radius[i]) continue;
      return fmt::format("{}[{}] is {}, but should be {} within {}", name, i, got[i], expected.value[i],
                         expected.radius[i]);
    }
    const std::vector elements = to_memory(HostTensor{got.dims}, layout);
    for (std::size_t i = 0; i < elements.size(); ++i) may_change[offsets_[slot] + i] = elements[i] != untouched;
  }
  for (std::size_t i = 0; i < bytes_.size(); ++i) {
    if (bytes_[i] != before_[i] && !may_change[i]) return fmt::format("byte {} was written, outside every output", i);
  }
  return "";
}

double known_share(const Model& model) {
  double share = 0;
  for (const auto& [name, expected] : model.expected) {
    const HostTensor is_known = each(expected.value, expected.radius, [](double value, double radius) {
      return radius < std::abs(value) / 20 || radius < 1e-6;
    });
    share += mean(is_known, Shape(is_known.dims.size(), 1))[0];
  }
  return share / static_cast<double>(model.expected.size());
}

}  // namespace testing
