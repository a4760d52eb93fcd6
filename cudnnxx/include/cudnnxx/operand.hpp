#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

#include <cudnnxx/buffer.hpp>
#include <cudnnxx/shape.hpp>

namespace cudnnxx {

namespace detail {

/// An operand without its type. One that is absent has no data and no size.
struct Memory {
  void* data = nullptr;
  std::size_t size = 0;  ///< in elements
  bool present = false;
};

template <class Source>
struct ElementsOf {
  using Type = void;
};
template <class T>
struct ElementsOf<DeviceSpan<T>> {
  using Type = T;
};
template <class T>
struct ElementsOf<const DeviceSpan<T>> {
  using Type = T;
};
template <class T>
struct ElementsOf<DeviceBuffer<T>> {
  using Type = T;
};
template <class T>
struct ElementsOf<const DeviceBuffer<T>> {
  using Type = const T;
};

}  // namespace detail

/// A field of a set of named operands, given as a `DeviceBuffer` or a `DeviceSpan`. It accepts anything, so that
/// the error for a wrong one names the rule instead of listing overloads.
template <class T>
class Operand {
 public:
  template <class U = T>
  Operand() {
    static_assert(detail::never_for<U>, "cudnnxx: a required operand was left out");
  }

  template <class Source>
    requires(!std::same_as<std::remove_cvref_t<Source>, Operand>)
  Operand(Source&& source) noexcept {  // NOLINT(bugprone-forwarding-reference-overload): it is constrained
    using Given = typename detail::ElementsOf<std::remove_reference_t<Source>>::Type;
    if constexpr (std::is_void_v<Given>) {
      static_assert(detail::never_for<Source>, "cudnnxx: an operand must be a DeviceBuffer or a DeviceSpan");
    } else if constexpr (!std::same_as<const Given, const T>) {
      static_assert(detail::never_for<Source>, "cudnnxx: an operand has the wrong element type");
    } else if constexpr (std::is_const_v<Given> && !std::is_const_v<T>) {
      static_assert(detail::never_for<Source>, "cudnnxx: an operand that is written cannot be const");
    } else {
      static_assert(!std::same_as<std::remove_const_t<Source>, DeviceBuffer<std::remove_const_t<T>>>,
                    "cudnnxx: an operand cannot be a temporary buffer");
      span_ = DeviceSpan<T>{source.data(), source.size()};
    }
  }

  /// The memory that was given.
  [[nodiscard]] DeviceSpan<T> span() const noexcept { return span_; }
  operator detail::Memory() const noexcept {
    return {const_cast<std::remove_const_t<T>*>(span_.data()), span_.size(), true};
  }

 private:
  DeviceSpan<T> span_;
};

/// An operand that is read.
template <class T>
using In = Operand<const T>;

/// An operand that is written, and perhaps read first.
template <class T>
using Out = Operand<T>;

/// A float that a run reads on the host. Unlike a plain one, it cannot be left out unless it has a default.
struct InNumber {
  template <class U = float>
  InNumber() {
    static_assert(detail::never_for<U>, "cudnnxx: a required operand was left out");
  }
  constexpr InNumber(float number) noexcept : value{number} {}

  constexpr operator float() const noexcept { return value; }

  float value = 0;
};

/// A field that this variant of an operation does not have.
struct NoOperand {
  NoOperand() = default;

  template <class Source>
  NoOperand(const Source&) {
    static_assert(detail::never_for<Source>, "cudnnxx: this variant of the operation does not take that operand");
  }

  operator detail::Memory() const noexcept { return {}; }
};

/// An operand that is required if `Condition` holds, and an error otherwise.
template <bool Condition, class O>
using OperandIf = std::conditional_t<Condition, O, NoOperand>;

}  // namespace cudnnxx
