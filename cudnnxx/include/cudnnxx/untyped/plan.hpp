#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include <cudnnxx/element.hpp>
#include <cudnnxx/plan.hpp>

namespace cudnnxx::untyped {

/// Dimensions, strides or the like, outermost first.
using Extents = std::vector<std::int64_t>;

/// The element type, format and shape of a tensor or a filter. Needs no GPU. Dimensions are in the order N, C, then
/// space, and the first may be 0. The constructors throw `InvalidArgument` for any other dimension or stride below 1, a
/// rank that is not from 1 to 8, and a type that cudnnxx does not know.
class Layout {
 public:
  /// Packed. Only ranks 3 to 5 can have their channels last.
  Layout(cudnnDataType_t type, Order order, const Extents& dims, Alignment alignment = Alignment{},
         Location where = Location::current());
  /// Strides count elements.
  Layout(cudnnDataType_t type, const Extents& dims, const Extents& strides, Alignment alignment = Alignment{},
         Location where = Location::current());
  /// `is_empty` makes its first dimension 0.
  explicit Layout(const detail::Layout& layout, bool is_empty = false) noexcept
      : layout_{layout}, is_empty_{is_empty} {}

  [[nodiscard]] cudnnDataType_t type() const noexcept { return layout_.type(); }
  /// `strided` if it was given strides, or its rank has no packed format.
  [[nodiscard]] Order order() const noexcept { return layout_.order(); }
  [[nodiscard]] int rank() const noexcept { return layout_.rank(); }
  [[nodiscard]] Extents dims() const;
  [[nodiscard]] Extents strides() const;
  [[nodiscard]] Alignment alignment() const noexcept { return layout_.alignment(); }

  /// How many elements its memory must hold, gaps included.
  [[nodiscard]] std::size_t size() const noexcept { return is_empty_ ? 0 : layout_.size(); }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return is_empty_ ? 0 : layout_.size_bytes(); }

  bool operator==(const Layout&) const = default;

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const;

 private:
  friend struct detail::Access;

  /// Of one sample, if it is empty.
  detail::Layout layout_;
  bool is_empty_;
};

/// One operand of a run: a name, with device memory or a number. It borrows both the name and the memory.
class Operand {
 public:
  /// `size` counts elements.
  Operand(std::string_view name, cudnnDataType_t type, void* data, std::size_t size) noexcept
      : name_{name}, type_{type}, memory_{data, size, true} {}
  /// Memory that the plan must not write.
  Operand(std::string_view name, cudnnDataType_t type, const void* data, std::size_t size) noexcept
      : name_{name}, type_{type}, memory_{const_cast<void*>(data), size, true}, is_const_{true} {}
  /// A `DeviceBuffer` or a `DeviceSpan`.
  template <class Source, class T = typename detail::ElementsOf<std::remove_reference_t<Source>>::Type>
    requires Element<std::remove_const_t<T>>
  Operand(std::string_view name, Source&& source) noexcept
      : Operand{name, data_type_of<std::remove_const_t<T>>, source.data(), source.size()} {
    static_assert(!std::same_as<std::remove_const_t<Source>, DeviceBuffer<std::remove_const_t<T>>>,
                  "cudnnxx: an operand cannot be a temporary buffer");
  }
  /// A number, which the run reads on the host.
  Operand(std::string_view name, double number) noexcept : name_{name}, number_{number} {}

 private:
  friend class Plan;

  std::string_view name_;
  cudnnDataType_t type_ = CUDNN_DATA_DOUBLE;
  detail::Memory memory_;
  bool is_const_ = false;
  double number_ = 0;
};

/// What a plan expects of one operand.
struct Parameter {
  /// What a run does with it.
  enum class Role { read, written, number };

  /// As the typed operands have it, such as "x" or "running.mean".
  std::string name;
  Layout layout;
  Role role = Role::read;
  /// A run may leave it out, but only with the others whose names are the same up to a dot.
  bool is_optional = false;
};

}  // namespace cudnnxx::untyped

namespace cudnnxx::detail {
struct Signature;
}

namespace cudnnxx::untyped {

/// A plan of any operation, which takes its operands by name and in any order.
class Plan : public cudnnxx::Plan {
 public:
  Plan(detail::SharedPlan state, detail::Signature signature);
  // There is no move, as for its base.
  Plan(const Plan&) = default;
  Plan& operator=(const Plan&) = default;

  /// Its operands. They live as long as the plan.
  [[nodiscard]] std::span<const Parameter> parameters() const& noexcept;
  void parameters() const&& = delete;

  /// Enqueues the work on the handle's stream. Beyond a typed plan's checks, it throws `InvalidArgument` for an operand
  /// that is unknown, repeated, left out, of another element type, or const though it is written.
  void operator()(HandleView handle, std::span<const Operand> operands, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const;
  /// The same for `{{"x", x}, {"w", w}, {"y", y}}`.
  void operator()(HandleView handle, std::initializer_list<Operand> operands, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const {
    (*this)(handle, std::span{operands.begin(), operands.size()}, workspace, where);
  }

 private:
  std::shared_ptr<const detail::Signature> signature_;
};

}  // namespace cudnnxx::untyped
