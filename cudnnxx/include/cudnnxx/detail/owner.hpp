#pragma once

#include <memory>
#include <type_traits>

namespace cudnnxx::detail {

template <class Raw, auto Destroy>
struct Destroyer {
  // The status is dropped: at exit the driver may be gone already, and a destructor can do nothing about it.
  void operator()(Raw raw) const noexcept { static_cast<void>(Destroy(raw)); }
};

/// The one handle template: sole ownership of a CUDA or cuDNN object.
template <class Raw, auto Destroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Raw>, Destroyer<Raw, Destroy>>;

}  // namespace cudnnxx::detail
