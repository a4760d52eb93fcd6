// Lets `compile(model)` call the model that it was given, which is a plain value, for as long as that is there.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

namespace autograd::detail {

/// A base for objects that tell their `Follower`s when they are destroyed or moved from. A copy has none.
class Followed {
 protected:
  Followed() = default;
  Followed(const Followed& /*other*/) {}
  Followed(Followed&& other) noexcept { *other.has_value_ = false; }
  Followed& operator=(const Followed& /*other*/) noexcept {  // NOLINT(*-self-assignment)
    *has_value_ = true;
    return *this;
  }
  Followed& operator=(Followed&& other) noexcept {
    *other.has_value_ = false;
    *has_value_ = true;
    return *this;
  }
  ~Followed() { *has_value_ = false; }

  [[nodiscard]] bool is_moved_from() const noexcept { return !*has_value_; }

 private:
  template <class>
  friend class Follower;

  std::shared_ptr<bool> has_value_ = std::make_shared<bool>(true);
};

/// Calls an object or, once it is gone, a copy of it.
template <class Object>
class Follower {
 public:
  explicit Follower(Object& original)
      : original_(&original), has_value_(static_cast<const Followed&>(original).has_value_), copy_(original) {}

  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) {
    return (*has_value_ ? *original_ : copy_)(std::forward<Arguments>(arguments)...);
  }

 private:
  Object* original_;
  std::shared_ptr<const bool> has_value_;
  std::remove_const_t<Object> copy_;
};

}  // namespace autograd::detail
