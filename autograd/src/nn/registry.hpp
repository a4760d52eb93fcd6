// Which modules exist, and which holds which. C++ cannot list a class's members, so this goes by their addresses.
#pragma once

#include <string>
#include <vector>

#include "autograd/nn/module.hpp"

namespace autograd::detail {

/// Notes a module whose data members lie before `end`.
void enrol(nn::Module& module, const void* end);
void withdraw(const nn::Module& module) noexcept;
[[nodiscard]] bool is_enrolled(const nn::Module* module);

/// The modules among the data members of `holder`, without their own.
[[nodiscard]] std::vector<nn::Module*> modules_in(const nn::Module& holder);

/// The modules that the calling thread has made, and that are no other's data members.
[[nodiscard]] std::vector<nn::Module*> outermost_modules();

/// Notes that `parent` names `child`, which may lie anywhere.
void link(const nn::Module& parent, const nn::Module& child);
[[nodiscard]] bool is_linked(const nn::Module& child);

/// The module that was last seen to name `child`, or else the one that it is a data member of. It may be null.
[[nodiscard]] nn::Module* parent_of(const nn::Module& child);

/// The module's class, without namespaces or template arguments.
[[nodiscard]] std::string type_name(const nn::Module& module);

}  // namespace autograd::detail
