#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "autograd/device.hpp"
#include "autograd/dtype.hpp"

namespace autograd {

class Operand;
struct ValuesIndices;
namespace detail {
struct TensorImpl;
}

/// One size, stride or dimension number for each dimension. It prints through fmt.
using Shape = std::vector<std::int64_t>;

/// One dimension, as in `1`, or several, as in `{2, 3}`. Negative numbers count from the end.
class Dims {
 public:
  Dims() = default;
  Dims(std::int64_t dim) : list_{dim} {}
  Dims(std::initializer_list<std::int64_t> dims) : list_(dims) {}
  Dims(Shape dims) : list_(std::move(dims)) {}
  /// A flag or a real number is no dimension, although C++ would make one of it.
  template <class T>
    requires std::same_as<T, bool> || std::floating_point<T>
  Dims(T) = delete;
  template <std::same_as<bool> T>
  Dims(std::initializer_list<T>) = delete;

  /// The numbers as they were given; empty for all dimensions.
  [[nodiscard]] const Shape& list() const noexcept { return list_; }

 private:
  Shape list_;
};

/// The order of elements in memory. It never changes a tensor's shape or values.
enum class MemoryFormat : std::uint8_t {
  contiguous,     ///< Row-major.
  channels_last,  ///< Row-major with dimension 1 moved to the end.
};

/// The options of most reductions.
struct ReduceOptions {
  bool keepdim = false;  ///< Leave the reduced dimensions in the result, with size 1.
};

/// The options of `var` and `std`.
struct VarOptions {
  double correction = 1;  ///< Taken from the count that divides the sum of squares.
  bool keepdim = false;
};

/// The options of `norm`.
struct NormOptions {
  double p = 2;  ///< Positive, or infinity.
  Dims dim{};
  bool keepdim = false;
};

/// The options of `sort` and `argsort`.
struct SortOptions {
  std::int64_t dim = -1;
  bool descending = false;
};

/// The options of `topk`.
struct TopkOptions {
  std::int64_t dim = -1;
  bool largest = true;
};

/// The options of Tensor::backward.
struct BackwardOptions {
  std::optional<bool> retain_graph{};  ///< Keep the saved tensors for another pass; by default, as `create_graph`.
  bool create_graph = false;           ///< Record the pass, so that the gradients can be differentiated.
};

/// The bounds of `clamp`; at least one is needed.
struct ClampOptions {
  std::optional<Scalar> min{};
  std::optional<Scalar> max{};
};

/// A shared handle to an array on one device. Copying it copies no elements, and `const` protects only the handle.
/// Members have PyTorch's meaning, and throw InvalidArgument for a shape, type or device that they cannot take.
class Tensor {
 public:
  /// An undefined tensor, PyTorch's None. Every member but `defined` throws for it.
  Tensor() noexcept = default;
  Tensor(const Tensor&) noexcept = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;

  /// @name Assignment
  /// It makes a handle refer to another tensor, as in Python, and changes no elements.
  /// @{
  Tensor& operator=(const Tensor&) & noexcept = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  Tensor& operator=(const Tensor&) && = delete;  ///< For `x[i] = y`, write `x[i].copy_(y)`.
  /// @}

  /// Whether it refers to a tensor.
  [[nodiscard]] bool defined() const noexcept { return impl_ != nullptr; }

  /// @name What it is
  /// @{
  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] const Shape& strides() const;  ///< In elements.
  [[nodiscard]] std::int64_t dim() const;
  [[nodiscard]] std::int64_t size(std::int64_t dim) const;
  [[nodiscard]] std::int64_t stride(std::int64_t dim) const;
  [[nodiscard]] std::int64_t numel() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] bool is_cuda() const { return device().is_cuda(); }
  [[nodiscard]] bool is_contiguous(MemoryFormat format = MemoryFormat::contiguous) const;
  /// @}

  /// The address of the first element, on the tensor's device. Call `cuda::synchronize` before another stream uses it.
  [[nodiscard]] void* data_ptr() const;

  /// The only element, converted to `T`. Waits for the GPU.
  template <Element T>
  [[nodiscard]] T item() const {
    T value{};
    read("item", &value, 1, detail::dtype_of<T>);
    return value;
  }

  /// All elements in row-major order, converted to `T`. Waits for the GPU.
  template <Element T>
  [[nodiscard]] std::vector<T> tolist() const {
    if constexpr (std::same_as<T, bool>) {
      const std::vector<std::uint8_t> bytes = to(boolean).tolist<std::uint8_t>();
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> values(static_cast<std::size_t>(numel()));
      read("tolist", values.data(), numel(), detail::dtype_of<T>);
      return values;
    }
  }

  /// @name Gradients
  /// @{
  [[nodiscard]] bool requires_grad() const;
  /// Whether no recorded operation made it. Only a leaf collects a `grad`.
  [[nodiscard]] bool is_leaf() const;
  /// Marks a floating-point leaf as one whose gradient is wanted, or not.
  Tensor requires_grad_(bool requires_grad = true) const;  // NOLINT(*-identifier-naming)
  /// The sum of the gradients since it was last cleared; undefined if there were none.
  [[nodiscard]] Tensor grad() const;
  /// Replaces `grad` with a tensor of the same shape, type and device, or clears it with `{}`.
  void set_grad(const Tensor& grad) const;
  /// Adds to the `grad` of each leaf that this depends on, and frees the graph. `gradient` has this tensor's shape, and
  /// may be left out if that has one element.
  void backward(const Tensor& gradient = {}, BackwardOptions options = {}) const;
  /// The same, for a tensor of one element.
  void backward(BackwardOptions options) const { backward({}, options); }
  /// The same memory, with no history.
  [[nodiscard]] Tensor detach() const;
  /// @}

  /// @name Copies
  /// `to` and `contiguous` return the tensor itself if it is already as asked. `to` and `clone` keep the memory order.
  /// @{
  [[nodiscard]] Tensor to(DType dtype) const;
  [[nodiscard]] Tensor to(Device device) const;
  [[nodiscard]] Tensor to(Device device, DType dtype) const { return to(device).to(dtype); }
  [[nodiscard]] Tensor cpu() const { return to(Device::cpu()); }
  /// On the first GPU, unless it is on one already.
  [[nodiscard]] Tensor cuda() const { return is_cuda() ? *this : to(Device::cuda()); }
  [[nodiscard]] Tensor contiguous(MemoryFormat format = MemoryFormat::contiguous) const;
  [[nodiscard]] Tensor clone() const;
  [[nodiscard]] Tensor flip(const Dims& dims) const;
  [[nodiscard]] Tensor roll(std::int64_t shift, std::int64_t dim) const;
  /// The whole, `repeats[d]` times along each dimension. Extra numbers at the front add dimensions.
  [[nodiscard]] Tensor repeat(const Shape& repeats) const;
  /// Each slice along `dim`, `repeats` times in a row.
  [[nodiscard]] Tensor repeat_interleave(std::int64_t repeats, std::int64_t dim) const;
  /// Zeros above, or below, a diagonal of the last two dimensions.
  [[nodiscard]] Tensor tril(std::int64_t diagonal = 0) const;
  [[nodiscard]] Tensor triu(std::int64_t diagonal = 0) const;
  /// @}

  /// @name Indexing
  /// An index is int64 or int32, and not negative. That of the `index_` members is 1-D and names whole slices along
  /// `dim`; that of the others has this tensor's rank and names single elements. Repeated indices are applied in order.
  /// One out of range throws: at once on the CPU, and at the next read or `synchronize` on a GPU.
  /// @{
  [[nodiscard]] Tensor index_select(std::int64_t dim, const Tensor& index) const;
  [[nodiscard]] Tensor index_add(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  [[nodiscard]] Tensor index_copy(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  [[nodiscard]] Tensor gather(std::int64_t dim, const Tensor& index) const;
  [[nodiscard]] Tensor scatter(std::int64_t dim, const Tensor& index, const Operand& source) const;
  [[nodiscard]] Tensor scatter_add(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  /// @}

  /// @name Views
  /// They share this tensor's memory. Where its strides do not allow that, `reshape` and `flatten` copy and `view`
  /// throws. One size given to `reshape`, `view` or `unflatten` may be -1; in `expand`, -1 keeps a size.
  /// @{
  [[nodiscard]] Tensor reshape(Shape shape) const;
  [[nodiscard]] Tensor view(Shape shape) const;
  [[nodiscard]] Tensor flatten(std::int64_t start_dim = 0, std::int64_t end_dim = -1) const;
  [[nodiscard]] Tensor unflatten(std::int64_t dim, const Shape& sizes) const;
  [[nodiscard]] Tensor squeeze() const;
  [[nodiscard]] Tensor squeeze(std::int64_t dim) const;
  [[nodiscard]] Tensor unsqueeze(std::int64_t dim) const;
  [[nodiscard]] Tensor permute(Shape dims) const;
  [[nodiscard]] Tensor transpose(std::int64_t dim0, std::int64_t dim1) const;
  [[nodiscard]] Tensor movedim(std::int64_t source, std::int64_t destination) const;
  [[nodiscard]] Tensor t() const;
  [[nodiscard]] Tensor expand(Shape shape) const;
  [[nodiscard]] Tensor reshape_as(const Tensor& other) const { return reshape(other.shape()); }
  [[nodiscard]] Tensor view_as(const Tensor& other) const { return view(other.shape()); }
  [[nodiscard]] Tensor expand_as(const Tensor& other) const { return expand(other.shape()); }
  [[nodiscard]] Tensor narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const;
  /// Python's `start:end:step` along `dim`, for a positive step. Bounds past either end are clipped.
  [[nodiscard]] Tensor slice(std::int64_t dim, std::int64_t start = 0, std::optional<std::int64_t> end = {},
                             std::int64_t step = 1) const;
  [[nodiscard]] Tensor select(std::int64_t dim, std::int64_t index) const;
  [[nodiscard]] Tensor operator[](std::int64_t index) const { return select(0, index); }
  /// Pieces of `split_size` along `dim`; the last may be shorter.
  [[nodiscard]] std::vector<Tensor> split(std::int64_t split_size, std::int64_t dim = 0) const;
  /// Pieces of the given sizes, which add up to that of `dim`.
  [[nodiscard]] std::vector<Tensor> split(const Shape& sizes, std::int64_t dim = 0) const;
  /// At most `chunks` pieces of one size; the last may be shorter.
  [[nodiscard]] std::vector<Tensor> chunk(std::int64_t chunks, std::int64_t dim = 0) const;
  /// Each slice along `dim`, without that dimension.
  [[nodiscard]] std::vector<Tensor> unbind(std::int64_t dim = 0) const;
  /// @}

  /// @name Reductions
  /// With no dimension they reduce all. A sum of integers is int64. Extremes propagate NaN. Ties share the gradient,
  /// except in the members that give an index, which choose the first.
  /// @{
  [[nodiscard]] Tensor sum(const Dims& dims = {}, ReduceOptions options = {}) const;
  [[nodiscard]] Tensor mean(const Dims& dims = {}, ReduceOptions options = {}) const;
  [[nodiscard]] Tensor var(const Dims& dims = {}, VarOptions options = {}) const;
  [[nodiscard]] Tensor std(const Dims& dims = {}, VarOptions options = {}) const;
  /// Of all elements, with a correction of 1 or of 0.
  [[nodiscard]] Tensor var(std::same_as<bool> auto unbiased) const { return var({}, {unbiased ? 1.0 : 0.0}); }
  [[nodiscard]] Tensor std(std::same_as<bool> auto unbiased) const { return this->std({}, {unbiased ? 1.0 : 0.0}); }
  [[nodiscard]] Tensor norm(const NormOptions& options = {}) const;
  [[nodiscard]] Tensor logsumexp(const Dims& dims, ReduceOptions options = {}) const;
  [[nodiscard]] Tensor amax(const Dims& dims = {}, ReduceOptions options = {}) const;
  [[nodiscard]] Tensor amin(const Dims& dims = {}, ReduceOptions options = {}) const;
  [[nodiscard]] Tensor max() const { return amax(); }
  [[nodiscard]] Tensor min() const { return amin(); }
  [[nodiscard]] ValuesIndices max(std::int64_t dim, ReduceOptions options = {}) const;
  [[nodiscard]] ValuesIndices min(std::int64_t dim, ReduceOptions options = {}) const;
  [[nodiscard]] Tensor argmax(std::optional<std::int64_t> dim = {}, ReduceOptions options = {}) const;
  [[nodiscard]] Tensor argmin(std::optional<std::int64_t> dim = {}, ReduceOptions options = {}) const;
  [[nodiscard]] Tensor all(const Dims& dims = {}, ReduceOptions options = {}) const;
  [[nodiscard]] Tensor any(const Dims& dims = {}, ReduceOptions options = {}) const;
  /// @}

  /// @name Along one dimension
  /// Sorting is stable, and counts NaN as larger than any number.
  /// @{
  [[nodiscard]] Tensor cumsum(std::int64_t dim) const;
  [[nodiscard]] ValuesIndices sort(SortOptions options = {}) const;
  [[nodiscard]] Tensor argsort(SortOptions options = {}) const;
  [[nodiscard]] ValuesIndices topk(std::int64_t k, TopkOptions options = {}) const;
  [[nodiscard]] Tensor softmax(std::int64_t dim) const;
  [[nodiscard]] Tensor log_softmax(std::int64_t dim) const;
  /// @}

  /// @name The functions of math.hpp, as members
  /// @{
  [[nodiscard]] Tensor abs() const;
  [[nodiscard]] Tensor sign() const;
  [[nodiscard]] Tensor floor() const;
  [[nodiscard]] Tensor ceil() const;
  [[nodiscard]] Tensor round() const;
  [[nodiscard]] Tensor square() const;
  [[nodiscard]] Tensor reciprocal() const;
  [[nodiscard]] Tensor exp() const;
  [[nodiscard]] Tensor expm1() const;
  [[nodiscard]] Tensor log() const;
  [[nodiscard]] Tensor log1p() const;
  [[nodiscard]] Tensor sqrt() const;
  [[nodiscard]] Tensor rsqrt() const;
  [[nodiscard]] Tensor sin() const;
  [[nodiscard]] Tensor cos() const;
  [[nodiscard]] Tensor tanh() const;
  [[nodiscard]] Tensor erf() const;
  [[nodiscard]] Tensor sigmoid() const;
  [[nodiscard]] Tensor relu() const;
  [[nodiscard]] Tensor isnan() const;
  [[nodiscard]] Tensor isinf() const;
  [[nodiscard]] Tensor isfinite() const;
  [[nodiscard]] Tensor logical_not() const;
  [[nodiscard]] Tensor pow(const Operand& exponent) const;
  [[nodiscard]] Tensor clamp(const ClampOptions& options) const;
  [[nodiscard]] Tensor clamp(Scalar min, Scalar max) const { return clamp({min, max}); }
  [[nodiscard]] Tensor lerp(const Operand& end, const Operand& weight) const;
  [[nodiscard]] Tensor masked_fill(const Tensor& mask, const Operand& value) const;
  [[nodiscard]] Tensor matmul(const Tensor& other) const;
  /// @}

  /// @name Changes in place
  /// Operands are broadcast to this tensor's shape; `copy_` also takes another type or device. While gradients are
  /// recorded, a leaf that requires them cannot be changed, itself or through a view.
  /// @{
  // NOLINTBEGIN(*-identifier-naming)
  Tensor copy_(const Tensor& source) const;
  Tensor fill_(Scalar value) const;
  Tensor zero_() const { return fill_(0); }
  Tensor add_(const Operand& other) const;
  Tensor sub_(const Operand& other) const;
  Tensor mul_(const Operand& other) const;
  Tensor div_(const Operand& other) const;
  Tensor pow_(const Operand& exponent) const;
  Tensor relu_() const;
  Tensor clamp_(const ClampOptions& options) const;
  Tensor clamp_(Scalar min, Scalar max) const { return clamp_({min, max}); }
  Tensor lerp_(const Operand& end, const Operand& weight) const;
  Tensor masked_fill_(const Tensor& mask, const Operand& value) const;
  Tensor index_add_(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor index_copy_(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor scatter_(std::int64_t dim, const Tensor& index, const Operand& source) const;
  Tensor scatter_add_(std::int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor uniform_(double from = 0, double to = 1) const;
  Tensor normal_(double mean = 0, double std = 1) const;
  Tensor bernoulli_(double p = 0.5) const;
  // NOLINTEND(*-identifier-naming)
  Tensor operator+=(const Operand& other) const { return add_(other); }
  Tensor operator-=(const Operand& other) const { return sub_(other); }
  Tensor operator*=(const Operand& other) const { return mul_(other); }
  Tensor operator/=(const Operand& other) const { return div_(other); }
  /// @}

  /// For the engine alone; no release promises to keep it.
  explicit Tensor(std::shared_ptr<detail::TensorImpl> impl) noexcept : impl_(std::move(impl)) {}
  [[nodiscard]] const std::shared_ptr<detail::TensorImpl>& impl() const;

 private:
  void read(const char* op, void* target, std::int64_t count, DType dtype) const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

/// Chosen elements, and their int64 places along the dimension that they were chosen from.
struct ValuesIndices {
  Tensor values;
  Tensor indices;
};

/// A tensor or a number, for an argument that may be either.
class Operand {
 public:
  Operand(Tensor tensor) noexcept : tensor_(std::move(tensor)) {}
  Operand(Scalar scalar) noexcept : scalar_(scalar) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) noexcept : scalar_(number) {}

  /// The tensor, which is undefined if this is a number.
  [[nodiscard]] const Tensor& tensor() const noexcept { return tensor_; }
  /// The number, if this is one.
  [[nodiscard]] const std::optional<Scalar>& scalar() const noexcept { return scalar_; }

 private:
  Tensor tensor_;
  std::optional<Scalar> scalar_;
};

/// The values as PyTorch prints them; of more than 1000, only the edges. Waits for the GPU.
[[nodiscard]] std::string to_string(const Tensor& tensor);
/// Writes `to_string(tensor)`, as fmt does.
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace autograd

template <>
struct fmt::formatter<autograd::Tensor> : fmt::formatter<fmt::string_view> {
  auto format(const autograd::Tensor& tensor, fmt::format_context& context) const {
    return formatter<fmt::string_view>::format(autograd::to_string(tensor), context);
  }
};
