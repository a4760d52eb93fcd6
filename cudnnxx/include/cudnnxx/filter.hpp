#pragma once

#include <cudnnxx/detail/layout.hpp>
#include <cudnnxx/detail/native.hpp>
#include <cudnnxx/detail/printable.hpp>
#include <cudnnxx/element.hpp>

namespace cudnnxx {

/// The element type, format and shape of a convolution's weights. Move-only. Needs no GPU. The constructor throws
/// `InvalidArgument` for a dimension below 1.
template <class T, class F>
class FilterDescriptor {
  static_assert(Element<T>, "cudnnxx: cuDNN has no such element type");
  static_assert(PackedFormat<F>, "cudnnxx: a filter must have a packed format, such as NHWC");

 public:
  using ElementType = T;
  using FormatType = F;
  static constexpr int rank = F::rank;

  /// `alignment` is what every pointer to such a filter will be a multiple of.
  explicit FilterDescriptor(const FilterShape<rank>& shape, Alignment alignment = Alignment{},
                            Location where = Location::current())
      : layout_{detail::at(
            where, [&] { return detail::Layout{detail::DataTypeOf<T>::value, F::order, shape.dims(), alignment}; })},
        native_{detail::at(where, [&] { return detail::make_native_filter(layout_); })} {}

  /// The dimensions by name.
  [[nodiscard]] FilterShape<rank> shape() const { return detail::shape_from<FilterShape>(dims()); }
  /// In the order K, C, then space, whatever the format.
  [[nodiscard]] Dims<rank> dims() const { return detail::to_dims<rank>(layout_.dims()); }
  /// In elements, and in the order of `dims()`.
  [[nodiscard]] Dims<rank> strides() const { return detail::to_dims<rank>(layout_.strides()); }
  [[nodiscard]] Alignment alignment() const noexcept { return layout_.alignment(); }

  /// How many elements its memory must hold.
  [[nodiscard]] std::size_t size() const noexcept { return layout_.size(); }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return layout_.size_bytes(); }

  /// For cuDNN's classic calls; a 1-D filter has height 1 there. Throws `NotSupported` from 2^31 elements on.
  [[nodiscard]] cudnnFilterDescriptor_t native(Location where = Location::current()) const {
    return detail::at(where, [&] { return detail::native_of(native_, layout_); });
  }

  bool operator==(const FilterDescriptor& other) const noexcept { return layout_ == other.layout_; }

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const { return "filter " + layout_.to_string(); }

 private:
  friend struct detail::Access;

  detail::Layout layout_;
  detail::NativeFilter native_;
};

}  // namespace cudnnxx
