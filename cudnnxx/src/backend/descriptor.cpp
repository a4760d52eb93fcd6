#include "backend/descriptor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <cudnnxx/detail/owner.hpp>

namespace cudnnxx::detail::backend {

struct Descriptor::State {
  std::string_view what;
  std::vector<Descriptor> referred;  // declared first, so destroyed last
  Owner<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> native;
};

namespace {

std::vector<cudnnBackendDescriptor_t> natives_of(std::span<const Descriptor> descriptors) {
  std::vector<cudnnBackendDescriptor_t> natives(descriptors.size());
  std::ranges::transform(descriptors, natives.begin(), &Descriptor::native);
  return natives;
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type, std::string_view what) : state_{std::make_shared<State>()} {
  cudnnBackendDescriptor_t native = nullptr;
  if (const cudnnStatus_t status = cudnnBackendCreateDescriptor(type, &native)) {
    raise(status, fmt::format("creating {}", what));
  }
  state_->what = what;
  state_->native.reset(native);
}

cudnnBackendDescriptor_t Descriptor::native() const noexcept { return state_->native.get(); }

Descriptor& Descriptor::set(Attribute name, std::span<const Descriptor> values) {
  state_->referred.insert(state_->referred.end(), values.begin(), values.end());
  return set_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, values.size(), natives_of(values).data());
}

Descriptor& Descriptor::set_raw(Attribute name, cudnnBackendAttributeType_t type, std::size_t count,
                                const void* values) {
  if (const cudnnStatus_t status = cudnnBackendSetAttribute(native(), name, type, count, values)) {
    raise(status, fmt::format("setting attribute {} of {}", static_cast<int>(name), state_->what));
  }
  return *this;
}

Descriptor& Descriptor::finalize() {
  if (const cudnnStatus_t status = cudnnBackendFinalize(native())) {
    raise(status, fmt::format("building {}", state_->what));
  }
  return *this;
}

std::size_t Descriptor::get_raw(Attribute name, cudnnBackendAttributeType_t type, std::size_t capacity,
                                void* values) const {
  std::int64_t count = 0;
  if (const cudnnStatus_t status = cudnnBackendGetAttribute(native(), name, type, capacity, &count, values)) {
    raise(status, fmt::format("reading attribute {} of {}", static_cast<int>(name), state_->what));
  }
  return count;
}

std::vector<Descriptor> Descriptor::get_descriptors(Attribute name, cudnnBackendDescriptorType_t type,
                                                    std::size_t most) const {
  std::vector<Descriptor> found;
  for (std::size_t i = 0; i < most; ++i) found.emplace_back(type, state_->what).state_->referred.push_back(*this);
  const std::size_t count = get_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, natives_of(found).data());
  found.erase(found.begin() + static_cast<std::ptrdiff_t>(std::min(count, most)), found.end());
  return found;
}

}  // namespace cudnnxx::detail::backend
