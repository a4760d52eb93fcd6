// The CPU's form of the `Row` that kernels/rows.hpp describes, and the kernels that use it.
#include <algorithm>
#include <limits>
#include <vector>

#include "device/cpu.hpp"
#include "device/cpu/strided.hpp"
#include "kernels/row_norm.hpp"
#include "kernels/softmax.hpp"

namespace autograd::detail::cpu {
namespace {

/// Row `index` of a packed array.
Strided row_of(kernels::Type type, std::int64_t index, std::int64_t length) {
  return {type, index * length, 1, length};
}

template <class T>
struct Elements {
  const T* values;
  T operator()(std::int64_t at) const { return values[at]; }
};

template <class T>
class Row {
 public:
  /// `sums` has room for each of the kernel's column sums, or is null.
  Row(const kernels::Rows& rows, double* sums) : rows_(rows), sums_(sums) {}

  std::int64_t index = 0;

  void move_to(std::int64_t row) {
    index = row;
    used_ = 0;
  }

  [[nodiscard]] bool leads() const { return true; }
  static T map(T value, const auto& f) { return f(value); }

  Elements<T> read(const kernels::RowInput& input) {
    if (input.data == nullptr) return shared(nullptr, 0);
    if (input.type == rows_.compute) return {static_cast<const T*>(input.data) + (index * rows_.length)};
    T* const values = scratch();
    row_of(input.type, index, rows_.length).read(input.data, values);
    return {values};
  }

  void read_ahead(const kernels::RowInput& /*input*/) const {}

  Elements<T> shared(const void* vector, T absent) {
    if (vector != nullptr) return {static_cast<const T*>(vector)};
    T* const values = scratch();
    std::fill_n(values, rows_.length, absent);
    return {values};
  }

  T entry(const void* table) const { return static_cast<const T*>(table)[index]; }

  Elements<T> keep(Elements<T> elements) { return elements; }
  Elements<T> keep(const auto& f) {
    T* const values = scratch();
    for (std::int64_t i = 0; i < rows_.length; ++i) values[i] = f(i);
    return {values};
  }

  T sum(const auto& f) const {
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (std::int64_t i = 0; i < rows_.length; ++i) total += f(i);
    return static_cast<T>(total);
  }

  std::array<T, 2> sums(const auto& f, const auto& g) const { return {sum(f), sum(g)}; }

  T max(const auto& f) const {
    T largest = -std::numeric_limits<T>::infinity();
    for (std::int64_t i = 0; i < rows_.length; ++i) largest = std::max(largest, f(i));
    return largest;
  }

  void write(const kernels::RowOutput& output, const auto& f) {
    if (output.data != nullptr) row_of(output.type, index, rows_.length).write(output.data, keep(f).values);
  }

  template <int K>
  void accumulate(const auto& f) {
    if (sums_ == nullptr) return;
    for (std::int64_t i = 0; i < rows_.length; ++i) sums_[(K * rows_.length) + i] += f(i);
  }

 private:
  T* scratch() {
    if (used_ == scratch_.size()) scratch_.emplace_back(rows_.length);
    return scratch_[used_++].data();
  }

  kernels::Rows rows_;
  double* sums_;
  std::vector<std::vector<T>> scratch_;
  std::size_t used_ = 0;
};

template <class T, class Call>
void run_rows(const Call& call) {
  // The groups do not depend on the number of threads, so neither do the sums.
  const kernels::Rows& rows = call.rows;
  const std::int64_t groups =
      std::clamp<std::int64_t>(std::min(rows.count * rows.length / parallel_grain, rows.count), 1, 64);
  const std::int64_t width = sums_columns(call) ? kernels::column_sum_count<Call> * rows.length : 0;
  std::vector<double> sums(groups * width);

#pragma omp parallel for schedule(static) if (groups > 1)
  for (std::int64_t group = 0; group < groups; ++group) {
    Row<T> row{rows, width > 0 ? &sums[group * width] : nullptr};
    for (std::int64_t i = rows.count * group / groups; i < rows.count * (group + 1) / groups; ++i) {
      row.move_to(i);
      call.template compute<T>(row);
    }
  }

  if constexpr (kernels::column_sum_count<Call> > 0) {
    for (std::int64_t i = width; i < groups * width; ++i) sums[i % width] += sums[i];
    for (std::int64_t start = 0; start < width; start += rows.length) {
      const kernels::RowOutput& total = call.sums.totals[start / rows.length];
      if (total.data != nullptr) row_of(total.type, 0, rows.length).write(total.data, &sums[start]);
    }
  }
}

template <class Call>
void run_any_rows(const Call& call) {
  kernels::dispatch_float(call.rows.compute, [&]<class T>(T) { run_rows<T>(call); });
}

}  // namespace

template <>
void run(const kernels::RowNorm& call) {
  run_any_rows(call);
}

template <>
void run(const kernels::RowNormBackward& call) {
  run_any_rows(call);
}

template <>
void run(const kernels::Softmax& call) {
  run_any_rows(call);
}

template <>
void run(const kernels::SoftmaxBackward& call) {
  run_any_rows(call);
}

}  // namespace autograd::detail::cpu
