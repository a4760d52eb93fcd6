// The public forms of indexing: their checks, and the way from each to the two ops of index.hpp.
#include <array>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "device/faults.hpp"
#include "ops/shape/gather_scatter.hpp"
#include "ops/shape/in_place.hpp"

namespace autograd {
namespace detail {
namespace {

using Source = kernels::IndexFault::Source;

Tensor at_least_1d(const Tensor& tensor) { return tensor.dim() == 0 ? tensor.view({1}) : tensor; }

Indexing by_slices(Source source, const Tensor& table, std::int64_t dim, const Tensor& index) {
  const std::string_view op = name_of(source);
  require(table.dim() > 0, op, "expected at least 1 dimension, got a 0-D tensor");
  require(index.dim() <= 1 && (index.dtype() == int64 || index.dtype() == int32), op,
          "expected a 1-D int64 or int32 index, got {} {}", index.dtype(), index.shape());
  return {wrap_dim(op, dim, table.dim()), false, source};
}

Indexing by_elements(Source source, const Tensor& table, std::int64_t dim, const Tensor& index) {
  const std::string_view op = name_of(source);
  require(index.dtype() == int64 || index.dtype() == int32, op, "expected an int64 or int32 index, got {}",
          index.dtype());
  const std::int64_t along = wrap_dim(op, dim, table.dim());
  bool fits = index.dim() == table.dim();
  for (std::int64_t d = 0; fits && d < table.dim(); ++d) fits = d == along || index.size(d) <= table.size(d);
  require(fits, op, "expected an index of the rank of shape {}, and no larger outside dimension {}, got {}",
          table.shape(), along, index.shape());
  return {along, true, source};
}

/// The first dimension, other than the indexed one, in which the indices reach only a part of the table.
std::optional<std::int64_t> partly_reached(const Indexing& indexing, const Tensor& table, const Tensor& index) {
  for (std::int64_t d = 0; indexing.per_element && d < table.dim(); ++d) {
    if (d != indexing.dim && index.size(d) < table.size(d)) return d;
  }
  return std::nullopt;
}

/// A call that writes to a table, with its arguments checked.
class Writing {
 public:
  Writing(Source source, const Tensor& table, std::int64_t dim, const Tensor& index, const Operand& values)
      : op_(name_of(source)),
        accumulate_(source == Source::scatter_add || source == Source::index_add),
        indexing_(source == Source::scatter || source == Source::scatter_add ? by_elements(source, table, dim, index)
                                                                             : by_slices(source, table, dim, index)),
        table_(table),
        index_(at_least_1d(index)),
        slices_(slices_of(values)) {}

  [[nodiscard]] Tensor copy() const {
    return table_.dim() == 0 ? write_to_copy(table_.view({1})).view({}) : write_to_copy(table_);
  }

  Tensor in_place() const {
    const bool recorded = records_change(op_, table_, std::array{Operand{slices_}});
    const auto overlaps = [&](const Tensor& other) { return other.impl()->storage == table_.impl()->storage; };
    if (recorded || table_.dim() == 0 || !table_.is_contiguous() || partly_reached(indexing_, table_, index_) ||
        overlaps(slices_) || overlaps(index_)) {
      return update(fmt::format("{}_", op_), table_, Function::copy, {copy()});
    }
    return scatter_indexed({indexing_, accumulate_, true}, table_, index_, slices_);
  }

 private:
  [[nodiscard]] Tensor slices_of(const Operand& values) const {
    if (values.scalar()) return full({}, *values.scalar(), {table_.dtype(), table_.device()}).expand(index_.shape());
    Tensor slices = at_least_1d(values.tensor());
    require(slices.dtype() == table_.dtype(), op_, "expected a source of type {}, got {}", table_.dtype(),
            slices.dtype());
    Shape wanted = index_.shape();
    if (indexing_.per_element) {
      for (std::int64_t d = 0; slices.dim() == index_.dim() && d < slices.dim(); ++d) {
        if (slices.size(d) > wanted[d]) slices = slices.narrow(d, 0, wanted[d]);
      }
    } else {
      wanted = table_.shape();
      wanted[indexing_.dim] = index_.numel();
    }
    require(slices.shape() == wanted, op_, "expected a source of shape {}{}, got {}", wanted,
            indexing_.per_element ? " or larger" : "", values.tensor().shape());
    return slices;
  }

  [[nodiscard]] Tensor write_to_copy(const Tensor& table) const {
    const std::optional<std::int64_t> d = partly_reached(indexing_, table, index_);
    if (!d) return scatter_indexed({indexing_, accumulate_, false}, table, index_, slices_);
    const Tensors parts = table.split({index_.size(*d), table.size(*d) - index_.size(*d)}, *d);
    return cat({write_to_copy(parts[0]), parts[1]}, *d);
  }

  std::string_view op_;
  bool accumulate_;
  Indexing indexing_;
  Tensor table_;
  Tensor index_;
  Tensor slices_;
};

}  // namespace
}  // namespace detail

using detail::Source;
using detail::Writing;

Tensor Tensor::index_select(std::int64_t dim, const Tensor& index) const {
  detail::Indexing indexing = detail::by_slices(Source::index, *this, dim, index);
  const detail::Layout& layout = detail::layout_of(*this);
  if (is_contiguous() || !layout.is_dense()) return detail::select_indexed(indexing, *this, index);

  // A dense table is read where it lies: repacking it could cost far more than the selection.
  const Shape order = layout.order();
  const Shape back = detail::inverse(order);
  indexing.dim = back[indexing.dim];
  return detail::select_indexed(indexing, permute(order), index).permute(back);
}

Tensor Tensor::gather(std::int64_t dim, const Tensor& index) const {
  const detail::Indexing indexing = detail::by_elements(Source::gather, *this, dim, index);
  if (this->dim() == 0) return view({1}).gather(0, index.view({1})).view({});
  Tensor table = *this;
  while (const auto d = detail::partly_reached(indexing, table, index)) table = table.narrow(*d, 0, index.size(*d));
  return detail::select_indexed(indexing, table, index);
}

Tensor Tensor::index_add(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return Writing{Source::index_add, *this, dim, index, source}.copy();
}
Tensor Tensor::index_copy(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return Writing{Source::index_copy, *this, dim, index, source}.copy();
}
Tensor Tensor::scatter(std::int64_t dim, const Tensor& index, const Operand& source) const {
  return Writing{Source::scatter, *this, dim, index, source}.copy();
}
Tensor Tensor::scatter_add(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return Writing{Source::scatter_add, *this, dim, index, source}.copy();
}

// NOLINTBEGIN(*-identifier-naming)
Tensor Tensor::index_add_(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return Writing{Source::index_add, *this, dim, index, source}.in_place();
}
Tensor Tensor::index_copy_(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return Writing{Source::index_copy, *this, dim, index, source}.in_place();
}
Tensor Tensor::scatter_(std::int64_t dim, const Tensor& index, const Operand& source) const {
  return Writing{Source::scatter, *this, dim, index, source}.in_place();
}
Tensor Tensor::scatter_add_(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return Writing{Source::scatter_add, *this, dim, index, source}.in_place();
}
// NOLINTEND(*-identifier-naming)

Tensor one_hot(const Tensor& indices, std::int64_t num_classes) {
  detail::require(indices.dtype() == int64 || indices.dtype() == int32, "one_hot",
                  "expected int64 or int32 indices, got {}", indices.dtype());
  detail::require(num_classes > 0, "one_hot", "expected a positive num_classes, got {}", num_classes);
  Shape shape = indices.shape();
  shape.push_back(num_classes);
  const Tensor index = indices.unsqueeze(-1);
  return detail::scatter_indexed({{indices.dim(), true, Source::one_hot}, false, true},
                                 zeros(shape, {int64, indices.device()}), index, ones_like(index, {.dtype = int64}));
}

}  // namespace autograd
