#include "backend/graph.hpp"

#include <cstring>

#include <cudnnxx/detail/nvrtc.hpp>

#include "backend/engines.hpp"
#include "base/layouts.hpp"

namespace cudnnxx::detail::backend {

Descriptor Graph::tensor(const Layout& layout, bool is_virtual, bool by_value) {
  return Descriptor{CUDNN_BACKEND_TENSOR_DESCRIPTOR, "a tensor"}
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++last_id_)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, layout.type())
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.dims())
      .set(CUDNN_ATTR_TENSOR_STRIDES, layout.strides())
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, static_cast<std::int64_t>(layout.alignment().bytes))
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, by_value)
      .finalize();
}

Descriptor Graph::operand(std::size_t slot, const Layout& layout) {
  bindings_.push_back({.id = last_id_ + 1, .slot = slot});
  return tensor(layout, false, false);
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
    case CUDNN_DATA_INT64: store(static_cast<std::int64_t>(value)); break;
    default: store(static_cast<float>(value));
  }
  return tensor(packed(type, Order::channels_first, std::vector<std::int64_t>(rank, 1), Alignment{size_of(type)}),
                false, true);
}

Descriptor Graph::intermediate(const Layout& layout) { return tensor(layout, true, false); }

std::vector<Candidate> Graph::candidates(const Target& target, Search search, bool float_data) const try {
  Descriptor graph{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, "the operation graph"};
  if (target.handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, target.handle);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, std::span{operations_}).finalize();
  return engines_for(graph, bindings_, target, search, float_data);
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
