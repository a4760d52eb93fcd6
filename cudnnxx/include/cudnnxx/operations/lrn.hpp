#pragma once

#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

/// `y = x / (k + alpha / size * s) ^ beta`, where s is the sum of squares over `size` neighbouring channels.
struct LrnOptions {
  /// From 1 to 16. An even window reaches one channel further up than down.
  int size = 5;
  double alpha = 1e-4;
  /// At least 0.01.
  double beta = 0.75;
  /// At least 1e-5.
  double k = 1;
};

namespace detail {

struct Lrn {
  Layout data;
  LrnOptions options;

  void validate() const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const;
};

}  // namespace detail

/// Local response normalisation across channels. Needs no GPU.
template <class T, class F>
class LrnDescriptor : public detail::Described<detail::Lrn> {
  static_assert(rules::Lrn<T, F>, "cudnnxx: LRN takes half, bfloat16, float or double data of rank 3, 4 or 5");

 public:
  using ElementType = T;
  using ForwardOperands = UnaryOperands<T>;
  using BackwardOperands = UnaryBackwardOperands<T>;

  /// `data` describes x, y and their gradients. Throws `InvalidArgument` for an option out of its range.
  explicit LrnDescriptor(const TensorDescriptor<T, F>& data, const LrnOptions& options = {},
                         Location where = Location::current())
      : Described{{detail::layout_of(data), options}, where} {}

  [[nodiscard]] const LrnOptions& options() const noexcept { return erased().options; }
};

}  // namespace cudnnxx
