#include "backend/graph.hpp"

#include <cstring>

#include <cudnnxx/detail/nvrtc.hpp>

#include "backend/engines.hpp"
#include "base/layouts.hpp"

namespace cudnnxx::detail::backend {

Descriptor Graph::tensor(const Layout& layout, bool is_virtual, bool by_value,
                         const std::optional<Descriptor>& starts) {
  Descriptor tensor{CUDNN_BACKEND_TENSOR_DESCRIPTOR, "a tensor"};
  if (starts) tensor.set(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC, *starts);
  return tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++last_id_)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, layout.type())
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.dims())
      .set(CUDNN_ATTR_TENSOR_STRIDES, layout.strides())
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, static_cast<std::int64_t>(layout.alignment().bytes))
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, by_value)
      .finalize();
}

Descriptor Graph::operand(std::size_t slot, const Layout& layout, const std::optional<Descriptor>& starts) {
  bindings_.push_back({.id = last_id_ + 1, .slot = slot});
  return tensor(layout, false, false, starts);
}

Descriptor Graph::host_operand(std::size_t slot, const Layout& layout) {
  bindings_.push_back({.id = last_id_ + 1, .slot = slot, .on_host = true});
  return tensor(layout, false, true);
}

Descriptor Graph::constant(double value, cudnnDataType_t type, int rank) {
  Binding& binding = bindings_.emplace_back(Binding{.id = last_id_ + 1, .on_host = true});
  const auto store = [&](auto typed) { std::memcpy(binding.value.data(), &typed, sizeof(typed)); };
  switch (type) {
    case CUDNN_DATA_DOUBLE: store(value); break;
    case CUDNN_DATA_INT32: store(static_cast<std::int32_t>(value)); break;
    case CUDNN_DATA_INT64: store(static_cast<std::int64_t>(value)); break;
    default: store(static_cast<float>(value));
  }
  return tensor(packed(type, Order::channels_first, std::vector<std::int64_t>(rank, 1), Alignment{size_of(type)}),
                false, true);
}

Descriptor Graph::intermediate(const Layout& layout, const std::optional<Descriptor>& starts) {
  return tensor(layout, true, false, starts);
}

std::vector<Candidate> Graph::candidates(const Target& target, Search search, bool float_data) const try {
  return candidates_for(operations_, bindings_, target, search, float_data);
} catch (const NotSupported& error) {
  return {refusal(std::string{error.message()})};
}

Descriptor load_profile(std::string_view json) {
  load_nvrtc();
  return Descriptor{CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, "a device profile"}
      .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, std::span<const char>{json})
      .finalize();
}

}  // namespace cudnnxx::detail::backend
