#pragma once

#include <memory>

#include <cudnnxx/element.hpp>
#include <cudnnxx/graph/functions.hpp>

namespace cudnnxx {

namespace detail::builder {

class Program;

/// A value without its type: a tensor of a program or, with no program, a constant. Its members are compiled once,
/// which keeps a file that builds graphs quick to compile.
struct Edge {
  explicit Edge(double value) noexcept;
  Edge(std::shared_ptr<Program> owner, std::size_t tensor) noexcept;
  Edge(const Edge& other) noexcept;
  Edge& operator=(const Edge& other) noexcept;
  ~Edge();

  [[nodiscard]] Layout layout() const;

  std::shared_ptr<Program> program;
  std::size_t id = 0;
  double constant = 0;
};

/// An operator can have no defaulted parameter, so the conversion of its left operand records the call's location.
template <class T>
struct Located {
  template <std::convertible_to<T> Source>
  Located(const Source& source, Location call = Location::current()) : value(source), where{call} {}

  T value;
  Location where;
};

template <class T>
inline constexpr cudnnDataType_t type_of = DataTypeOf<T>::value;

}  // namespace detail::builder

namespace graph {

/// The format of a value that is a convolution's filter, so that it cannot be taken for the input.
template <class F>
struct Filter : FormatOf<F::rank, F::order> {};

/// One float that stands for every element: a constant, or what `Graph::number` gives.
class Number {
 public:
  Number(double value) noexcept : erased_{value} {}
  explicit Number(const detail::builder::Edge& edge) noexcept : erased_{edge} {}

 private:
  friend struct detail::Access;

  detail::builder::Edge erased_;
};

/// A tensor of a `Graph`, with elements of type T in format F. It has memory only if it is an input or
/// an output. An operation on values adds itself to their graph, and throws `InvalidArgument` if their shapes
/// disagree or they belong to different graphs. The operators + - * / are short for `pointwise`, and take another
/// value or a number.
template <class T, class F>
class Value {
  using Left = detail::builder::Located<Value>;
  using LeftNumber = detail::builder::Located<Number>;

 public:
  using ElementType = T;
  using FormatType = F;
  static constexpr int rank = F::rank;

  explicit Value(const detail::builder::Edge& edge) noexcept : erased_{edge} {}

  /// The shape that was given or inferred, in the order N, C, then space.
  [[nodiscard]] Dims<rank> dims() const { return detail::to_dims<rank>(erased_.layout().dims()); }
  /// For a result, those that it has as an output unless it is given others.
  [[nodiscard]] Dims<rank> strides() const { return detail::to_dims<rank>(erased_.layout().strides()); }

  // Not `const auto&`: nvcc loses the friends that follow such a one.
  template <class Right>
  friend auto operator+(const Left& a, const Right& b) {
    return pointwise(Binary::add, a.value, b, a.where);
  }
  template <class Right>
  friend auto operator-(const Left& a, const Right& b) {
    return pointwise(Binary::subtract, a.value, b, a.where);
  }
  template <class Right>
  friend auto operator*(const Left& a, const Right& b) {
    return pointwise(Binary::multiply, a.value, b, a.where);
  }
  template <class Right>
  friend auto operator/(const Left& a, const Right& b) {
    return pointwise(Binary::divide, a.value, b, a.where);
  }
  friend auto operator+(const LeftNumber& a, const Value& b) { return pointwise(Binary::add, a.value, b, a.where); }
  friend auto operator-(const LeftNumber& a, const Value& b) {
    return pointwise(Binary::subtract, a.value, b, a.where);
  }
  friend auto operator*(const LeftNumber& a, const Value& b) {
    return pointwise(Binary::multiply, a.value, b, a.where);
  }
  friend auto operator/(const LeftNumber& a, const Value& b) { return pointwise(Binary::divide, a.value, b, a.where); }
  friend auto operator-(const Left& a) { return pointwise(Unary::negate, a.value, a.where); }

 private:
  friend struct detail::Access;

  detail::builder::Edge erased_;
};

}  // namespace graph

namespace detail::builder {

template <class T, class F>
const Edge& edge_of(const graph::Value<T, F>& value) noexcept {
  return Access::erased(value);
}
inline Edge edge_of(const graph::Number& number) noexcept { return Access::erased(number); }

template <class F, class G>
constexpr void require_same_format() {
  static_assert(F::rank == G::rank, "cudnnxx: the values of one operation must have the same rank");
  static_assert(F::rank != G::rank || F::order == G::order || !PackedFormat<F> || !PackedFormat<G>,
                "cudnnxx: the values of one operation must have the same format, or be strided");
}

}  // namespace detail::builder

namespace graph {

/// A field of an operation's named arguments: a value that goes with format F and holds T or, by default, any
/// floating type.
template <class F, class T = void>
class Argument {
 public:
  template <class U = T>
  Argument() {
    static_assert(detail::never_for<U>, "cudnnxx: a required argument was left out");
  }

  template <class U, class G>
  Argument(const Value<U, G>& value) noexcept : erased_{detail::builder::edge_of(value)} {
    detail::builder::require_same_format<F, G>();
    static_assert(std::is_void_v<T> ? Floating<U> : std::same_as<U, T>,
                  "cudnnxx: an argument has the wrong element type");
  }

 private:
  friend struct detail::Access;

  detail::builder::Edge erased_{0};
};

}  // namespace graph

namespace detail::builder {

template <class F, class T>
const Edge& edge_of(const graph::Argument<F, T>& argument) noexcept {
  return Access::erased(argument);
}

}  // namespace detail::builder

}  // namespace cudnnxx
