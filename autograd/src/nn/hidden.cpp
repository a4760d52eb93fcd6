#include "nn/hidden.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <bit>

#include "base/check.hpp"
#include "grad/backward_observer.hpp"
#include "nn/registry.hpp"
#include "nn/walk.hpp"

// NOLINTNEXTLINE(*-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] const char* __asan_locate_address(void*, char*, std::size_t,
                                                                                       void**, std::size_t*);

namespace autograd::detail {
namespace {

/// For an object that the calling thread has made.
bool is_on_heap(void* object) {
  // AddressSanitizer takes local variables off the stack.
  if (__asan_locate_address != nullptr)
    return __asan_locate_address(object, nullptr, 0, nullptr, nullptr) == std::string_view{"heap"};
  thread_local const auto stack = [] {
    std::pair<void*, std::size_t> extent{nullptr, SIZE_MAX};
    if (pthread_attr_t attributes; pthread_getattr_np(pthread_self(), &attributes) == 0) {
      pthread_attr_getstack(&attributes, &extent.first, &extent.second);
      pthread_attr_destroy(&attributes);
    }
    return extent;
  }();
  const bool is_local =
      std::bit_cast<std::uintptr_t>(object) - std::bit_cast<std::uintptr_t>(stack.first) < stack.second;
  Dl_info image;
  return !is_local && dladdr(object, &image) == 0;
}

}  // namespace

void refuse_hidden_layers(std::string_view op) {
  if (unlisted_leaves.count == 0) return;
  using Walk = nn::Module::Walk;
  std::vector<nn::Module*> modules = outermost_modules();
  std::erase_if(modules, [](const nn::Module* module) { return module->is_moved_from() || is_linked(*module); });
  const auto is_in_sight = [&](const Tensor& parameter) {
    const auto is_it = [&](const Walk::Slot& slot) { return slot.tensor.impl() == parameter.impl(); };
    return std::ranges::any_of(modules, [&](nn::Module* module) {
      return !is_on_heap(module) && std::ranges::any_of(Walk{*module}.slots, is_it);
    });
  };
  for (nn::Module* const module : modules) {
    if (!is_on_heap(module)) continue;
    for (const Walk::Slot& slot : Walk{*module}.slots) {
      const TensorImpl& impl = *slot.tensor.impl();
      const bool was_reached = std::ranges::count(unlisted_leaves.serials, impl.serial) > 0;
      if (!was_reached || impl.is_listed || !impl.requires_grad || is_in_sight(slot.tensor)) continue;
      fail(op,
           "no `members` names a {} with a {} of shape {}, which is in a container or behind a pointer, so it would "
           "not be trained, moved or saved; name it with visit.module, or freeze it with requires_grad_(false)",
           type_name(*module), slot.name, slot.tensor.shape());
    }
  }
}

}  // namespace autograd::detail
