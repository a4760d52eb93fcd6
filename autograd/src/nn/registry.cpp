#include "nn/registry.hpp"

#include <map>
#include <mutex>
#include <thread>

#include "base/check.hpp"

namespace autograd::detail {
namespace {

struct Enrolled {
  nn::Module* module;
  const void* end;
  const Enrolled* holder;  ///< It outlives its data members.
  const void* namer = nullptr;
  std::thread::id maker = std::this_thread::get_id();
};

struct Modules {
  std::mutex mutex;
  std::map<const void*, Enrolled> by_address;
};

/// Never destroyed, since static modules may be later.
Modules& modules() {
  static auto* const all = new Modules;
  return *all;
}

}  // namespace

void enrol(nn::Module& module, const void* end) {
  const std::scoped_lock lock{modules().mutex};
  auto& all = modules().by_address;
  const auto next = all.lower_bound(&module);
  const Enrolled* holder = next == all.begin() ? nullptr : &std::prev(next)->second;
  while (holder != nullptr && std::less{}(holder->end, end)) holder = holder->holder;
  all.insert_or_assign(next, &module, Enrolled{&module, end, holder});
}

void withdraw(const nn::Module& module) noexcept {
  const std::scoped_lock lock{modules().mutex};
  modules().by_address.erase(&module);
}

bool is_enrolled(const nn::Module* module) {
  const std::scoped_lock lock{modules().mutex};
  return modules().by_address.contains(module);
}

std::vector<nn::Module*> modules_in(const nn::Module& holder) {
  const std::scoped_lock lock{modules().mutex};
  const auto& all = modules().by_address;
  const auto own = all.find(&holder);
  std::vector<nn::Module*> held;
  for (auto next = std::next(own), end = all.lower_bound(own->second.end); next != end; ++next) {
    if (next->second.holder == &own->second) held.push_back(next->second.module);
  }
  return held;
}

std::vector<nn::Module*> outermost_modules() {
  const std::scoped_lock lock{modules().mutex};
  std::vector<nn::Module*> found;
  for (const auto& [address, entry] : modules().by_address) {
    if (entry.holder == nullptr && entry.maker == std::this_thread::get_id()) found.push_back(entry.module);
  }
  return found;
}

void link(const nn::Module& parent, const nn::Module& child) {
  const std::scoped_lock lock{modules().mutex};
  modules().by_address.at(&child).namer = &parent;
}

bool is_linked(const nn::Module& child) {
  const std::scoped_lock lock{modules().mutex};
  return modules().by_address.at(&child).namer != nullptr;
}

nn::Module* parent_of(const nn::Module& child) {
  const std::scoped_lock lock{modules().mutex};
  const auto& all = modules().by_address;
  const Enrolled& own = all.at(&child);
  if (const auto namer = all.find(own.namer); namer != all.end()) return namer->second.module;
  return own.holder != nullptr ? own.holder->module : nullptr;
}

std::string type_name(const nn::Module& module) {
  std::string name = class_of(module);
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

}  // namespace autograd::detail
