#pragma once

#include <cudnnxx/detail/layout.hpp>
#include <cudnnxx/detail/native.hpp>
#include <cudnnxx/detail/printable.hpp>
#include <cudnnxx/element.hpp>

namespace cudnnxx {

/// The element type, format and shape of a tensor, but not its memory. Move-only. Needs no GPU. Constructors throw
/// `InvalidArgument` for a dimension or stride below 1, and for a byte count that overflows.
template <class T, class F>
class TensorDescriptor {
  static_assert(Element<T>, "cudnnxx: cuDNN has no such element type");
  static_assert(Format<F>, "cudnnxx: the second template argument must be a format, such as NHWC");

 public:
  using ElementType = T;
  using FormatType = F;
  static constexpr int rank = F::rank;

  /// Packed. `alignment` is what every pointer to such a tensor will be a multiple of.
  explicit TensorDescriptor(const TensorShape<rank>& shape, Alignment alignment = Alignment{},
                            Location where = Location::current())
    requires PackedFormat<F>
      : TensorDescriptor(detail::at(where, [&] {
          return TensorDescriptor(detail::Layout{detail::DataTypeOf<T>::value, F::order, shape.dims(), alignment});
        })) {}

  /// Strides count elements.
  TensorDescriptor(const Dims<rank>& dims, const Dims<rank>& strides, Alignment alignment = Alignment{},
                   Location where = Location::current())
      : TensorDescriptor(detail::at(where, [&] {
          return TensorDescriptor(detail::Layout{detail::DataTypeOf<T>::value, dims, strides, alignment});
        })) {
    static_assert(!PackedFormat<F>, "cudnnxx: only a Strided format takes strides");
  }

  /// The dimensions by name, for ranks 3 to 5.
  [[nodiscard]] TensorShape<rank> shape() const { return detail::shape_from<TensorShape>(dims()); }
  /// In the order N, C, then space, whatever the format.
  [[nodiscard]] Dims<rank> dims() const { return detail::to_dims<rank>(layout_.dims()); }
  /// In elements, and in the order of `dims()`.
  [[nodiscard]] Dims<rank> strides() const { return detail::to_dims<rank>(layout_.strides()); }
  [[nodiscard]] Alignment alignment() const noexcept { return layout_.alignment(); }

  /// How many elements its memory must hold, gaps included.
  [[nodiscard]] std::size_t size() const noexcept { return layout_.size(); }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return layout_.size_bytes(); }

  /// For cuDNN's classic calls; a 1-D image has height 1 there. Throws `NotSupported` for int64, bool and
  /// FP8 data, and from 2^31 elements on.
  [[nodiscard]] cudnnTensorDescriptor_t native(Location where = Location::current()) const {
    return detail::at(where, [&] { return detail::native_of(native_, layout_); });
  }

  bool operator==(const TensorDescriptor& other) const noexcept { return layout_ == other.layout_; }

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const { return layout_.to_string(); }

 private:
  friend struct detail::Access;

  explicit TensorDescriptor(const detail::Layout& layout)
      : layout_{layout}, native_{detail::make_native_tensor(layout)} {}

  detail::Layout layout_;
  detail::NativeTensor native_;
};

}  // namespace cudnnxx
