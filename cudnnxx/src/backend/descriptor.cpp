#include "backend/descriptor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <cudnnxx/detail/owner.hpp>

#include "base/hash.hpp"

namespace cudnnxx::detail::backend {

struct Descriptor::State {
  std::string_view what;
  std::vector<Descriptor> referred;  // declared first, so destroyed last
  Owner<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> native;
  std::uint64_t fingerprint = stable_hash("");
};

namespace {

std::vector<cudnnBackendDescriptor_t> natives_of(std::span<const Descriptor> descriptors) {
  std::vector<cudnnBackendDescriptor_t> natives(descriptors.size());
  std::ranges::transform(descriptors, natives.begin(), &Descriptor::native);
  return natives;
}

void mix(std::uint64_t& hash, const void* bytes, std::size_t count) {
  hash = stable_hash({static_cast<const char*>(bytes), count}, hash);
}

/// The bytes of one value that say what is computed, which an address does not.
std::size_t telling_bytes(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
    case CUDNN_TYPE_CHAR: return 0;
    case CUDNN_TYPE_BOOLEAN: return sizeof(bool);
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE: return sizeof(double);
    case CUDNN_TYPE_FRACTION: return sizeof(cudnnFraction_t);
    default: return sizeof(int);  // the enumerations, int32 and float
  }
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type, std::string_view what) : state_{std::make_shared<State>()} {
  cudnnBackendDescriptor_t native = nullptr;
  if (const cudnnStatus_t status = cudnnBackendCreateDescriptor(type, &native)) {
    raise(status, fmt::format("creating {}", what));
  }
  state_->what = what;
  state_->native.reset(native);
  mix(state_->fingerprint, &type, sizeof(type));
}

std::uint64_t Descriptor::fingerprint() const noexcept { return state_->fingerprint; }

cudnnBackendDescriptor_t Descriptor::native() const noexcept { return state_->native.get(); }

Descriptor& Descriptor::set(Attribute name, std::span<const Descriptor> values) {
  state_->referred.insert(state_->referred.end(), values.begin(), values.end());
  for (const Descriptor& value : values) mix(state_->fingerprint, &value.state_->fingerprint, sizeof(std::uint64_t));
  return set_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, values.size(), natives_of(values).data());
}

Descriptor& Descriptor::set_raw(Attribute name, cudnnBackendAttributeType_t type, std::size_t count,
                                const void* values) {
  if (const cudnnStatus_t status = cudnnBackendSetAttribute(native(), name, type, count, values)) {
    raise(status, fmt::format("setting attribute {} of {}", static_cast<int>(name), state_->what));
  }
  mix(state_->fingerprint, &name, sizeof(name));
  mix(state_->fingerprint, values, count * telling_bytes(type));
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
