// A formula on the CPU is the elementwise kernel, node by node, over boxes of the grid that stay in the cache.
#include "device/formula.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#include "device/cpu.hpp"
#include "kernels/folds.hpp"
#include "kernels/pointwise.hpp"

namespace autograd::detail::cpu {

template <>
void run(const kernels::Pointwise& call);
template <>
void run(const MatmulCall& call);
template <>
void run(const ConvolutionCall& call);

namespace {

using kernels::Pointwise;
using Extents = Pointwise::Extents;
using NodeKind = Formula::Node::Kind;

/// Every fold of one result so far.
struct Folded {
  kernels::Total<double> total;
  kernels::Greatest<double> greatest;
  kernels::Squares<double> squares;
  kernels::Moments moments;

  void merge(const Folded& other) {
    total.merge(other.total);
    greatest.merge(other.greatest);
    squares.merge(other.squares);
    moments.merge(other.moments);
  }

  [[nodiscard]] double value(const Formula::Node& node) const {
    using enum Formula::Fold;
    const auto divisor = std::bit_cast<double>(node.bits);
    if (node.needs_moments()) return node.fold == mean ? moments.mean() : moments.deviation();
    if (node.fold == sum || node.fold == max) return node.fold == sum ? total.value / divisor : greatest.value;
    return this->squares.over(divisor, node.fold == root);
  }
};

/// How the grid is cut into boxes. A box has whole rows if there are folds along them.
struct Boxes {
  explicit Boxes(const Formula& formula) : traits(formula.traits()), order(formula.memory_order()) {
    std::ranges::reverse(order);
    has_late = std::ranges::any_of(traits, &Formula::Traits::is_late);
    const bool has_whole_rows = std::ranges::any_of(traits, &Formula::Traits::phase);
    std::int64_t room = has_whole_rows ? 4096 / formula.volume(~formula.lines()) : 4096;
    std::int64_t room_for_columns = has_late ? 128 : room;
    for (const std::size_t d : order) {
      const bool is_row = d < formula.row_rank;
      if (has_whole_rows && d >= formula.line_rank()) {
        extents[d] = formula.sizes[d];
      } else {
        extents[d] = std::clamp<std::int64_t>(is_row ? room : std::min(room, room_for_columns), 1, formula.sizes[d]);
        room /= extents[d];
        room_for_columns /= is_row ? 1 : extents[d];
      }
      capacity *= extents[d];
      (is_row ? down : across) *= kernels::ceil_div(formula.sizes[d], extents[d]);
    }
    homes.resize(traits.size());
    for (std::size_t k = 0; k < formula.outputs.size(); ++k) {
      const auto& [node, array, is_update] = formula.outputs[k];
      if (!is_update && !array.is_bits && formula.nodes[node].kind == NodeKind::map && !order.empty() &&
          traits[node].dims == formula.all() && array.place.strides[order[0]] == 1)
        homes[node] = k;
    }
  }

  std::vector<Formula::Traits> traits;
  std::vector<std::size_t> order;                 ///< The innermost first.
  std::vector<std::optional<std::size_t>> homes;  ///< For a node, the output that it is worked out straight into.
  bool has_late = false;
  Extents extents{};
  std::int64_t capacity = 1;
  std::int64_t down = 1;
  std::int64_t across = 1;
};

/// Works out one box after another. Strides and coordinates are by the formula's dimensions.
class Interpreter {
 public:
  Interpreter(const FormulaCall& call, const Boxes& boxes, char* contracted)
      : formula_(call.formula),
        boxes_(boxes),
        contracted_(contracted),
        values_(formula_.nodes.size()),
        memory_(std::make_unique_for_overwrite<double[]>((values_.size() + 1) * boxes.capacity)) {
    auto data = call.data.begin();
    formula_.for_each_array([&](const Formula::Array& array, DType type) {
      origins_.push_back(static_cast<char*>(*data++) - (formula_.layout_of(array, type).offset * element_size(type)));
    });
  }

  /// Does the work of a box, or if `is_late` what waits for all the boxes of its columns.
  void run(std::int64_t down, std::int64_t across, bool is_late) {
    const Extents last_size = size_;
    const bool goes_on = std::exchange(last_across_, is_late ? -1 : across) == across;
    for (const std::size_t d : boxes_.order) {
      std::int64_t& rest = d < formula_.row_rank ? down : across;
      const std::int64_t count = kernels::ceil_div(formula_.sizes[d], boxes_.extents[d]);
      start_[d] = rest % count * boxes_.extents[d];
      size_[d] = std::min(boxes_.extents[d], formula_.sizes[d] - start_[d]);
      rest /= count;
    }
    has_same_columns_ = goes_on && size_ == last_size;
    auto origin = origins_.begin();
    for (std::size_t n = 0; n < values_.size(); ++n) {
      const Formula::Node& node = formula_.nodes[n];
      char* const from = node.kind == NodeKind::read ? *origin++ : node.contraction ? contracted_ : nullptr;
      if (node.kind == NodeKind::fold && !is_late && formula_.keeper_of(n) == n) fold(n);
      if (is_late ? (boxes_.traits[n].dims & formula_.rows()) == 0 : !boxes_.traits[n].is_late) evaluate(n, from);
    }
    for (const Formula::Output& output : formula_.outputs) {
      const Formula::DimSet dims = output.array.place.dims();
      const bool is_home = boxes_.homes[output.node] == &output - formula_.outputs.data();
      if (!is_home && is_late == (dims != formula_.all() && dims != formula_.lines())) store(output, *origin);
      ++origin;
    }
  }

  std::vector<std::vector<Folded>> folded;  ///< For each fold, those of the box's results.

 private:
  static Pointwise::Input as_input(const Pointwise::Output& values) {
    return {values.data, values.type, values.strides};
  }

  /// Packed memory for what varies along `dims`.
  [[nodiscard]] Pointwise::Output held(std::size_t place, DType type, Formula::DimSet dims) const {
    Pointwise::Output values{&memory_[place * boxes_.capacity], kernel_type(type)};
    for (std::int64_t stride = 1; const std::size_t d : boxes_.order) {
      if (((dims >> d) & 1U) != 0) values.strides[d] = std::exchange(stride, stride * size_[d]);
    }
    return values;
  }

  /// The offset of the box's first point, and the strides.
  [[nodiscard]] std::pair<std::int64_t, Extents> in_box(const Formula::Affine& place) const {
    std::pair<std::int64_t, Extents> found{place.offset, {}};
    for (const std::size_t d : boxes_.order) found.first += start_[d] * (found.second[d] = place.strides[d]);
    return found;
  }

  /// Over the dimensions in which the output has strides.
  void apply(kernels::Function function, DType compute, std::array<Pointwise::Input, 3> inputs,
             const Pointwise::Output& output, const Extents& size) const {
    Pointwise call{
        .function = function, .compute = kernel_type(compute), .rank = 0, .inputs = inputs, .output = output};
    for (const std::size_t d : boxes_.order) {
      if (output.strides[d] == 0 || size[d] == 1) continue;
      const int last = call.rank - 1;
      bool goes_on = last >= 0 && output.strides[d] == call.output.strides[last] * call.sizes[last];
      for (std::size_t k = 0; k < inputs.size(); ++k) {
        goes_on = goes_on && inputs[k].strides[d] == call.inputs[k].strides[last] * call.sizes[last];
        call.inputs[k].strides[call.rank] = inputs[k].strides[d];
      }
      call.output.strides[call.rank] = output.strides[d];
      goes_on ? call.sizes[last] *= size[d] : call.sizes[call.rank++] = size[d];
    }
    if (call.rank == 0) call.sizes[call.rank++] = 1;
    cpu::run(call);
  }

  void copy(const Pointwise::Input& from, const Pointwise::Output& to, const Extents& size) const {
    apply(kernels::Function::copy, compute_type(static_cast<DType>(from.type)), {from}, to, size);
  }

  /// Calls `visit(a, b, count, a's stride)` for each run along the innermost dimension of `size`, with its offsets by
  /// `a` and `b`.
  void for_each_run(const Extents& size, const Extents& a, const Extents& b, const auto& visit) const {
    const std::vector<std::size_t>& order = boxes_.order;
    if (order.empty()) visit(0, 0, 1, 0);
    Extents at{};
    for (std::size_t moved = 0, first = 0, second = 0; moved < order.size();) {
      visit(static_cast<std::int64_t>(first), static_cast<std::int64_t>(second), size[order[0]], a[order[0]]);
      for (moved = 1; moved < order.size(); ++moved) {
        const std::size_t d = order[moved];
        const std::int64_t step = ++at[d] < size[d] ? 1 : 1 - std::exchange(at[d], 0);
        first += step * a[d];
        second += step * b[d];
        if (at[d] != 0) break;
      }
    }
  }

  void evaluate(std::size_t n, char* origin) {
    const Formula::Node& node = formula_.nodes[n];
    Pointwise::Output own = held(n, node.type, boxes_.traits[n].dims);
    if (const std::optional<std::size_t> k = boxes_.homes[n]) {
      const auto [offset, strides] = in_box(formula_.outputs[*k].array.place);
      own = {origins_[origins_.size() - formula_.outputs.size() + *k] + (offset * element_size(node.type)), own.type,
             strides};
    }
    values_[n] = as_input(own);
    if (node.kind == NodeKind::constant) {
      values_[n] = {.real = std::bit_cast<double>(node.bits), .integer = node.bits};
    } else if (node.kind == NodeKind::map) {
      std::array<Pointwise::Input, 3> inputs{};
      std::ranges::transform(node.operands, inputs.begin(), [&](std::size_t operand) { return values_[operand]; });
      apply(node.function, node.compute, inputs, own, size_);
    } else if (node.kind == NodeKind::fold) {
      const Pointwise::Output wide = held(values_.size(), float64, boxes_.traits[n].dims);
      std::ranges::transform(folded[formula_.keeper_of(n)], static_cast<double*>(wide.data),
                             [&](const Folded& state) { return state.value(node); });
      copy(as_input(wide), own, size_);
      if (!boxes_.traits[n].is_late) folded[n].clear();
    } else {
      read(n, origin, own);
    }
  }

  [[nodiscard]] bool repeats(std::size_t n) const {
    const Formula::DimSet dims = boxes_.traits[n].dims;
    return dims != 0 && (dims & formula_.rows()) == 0 && size_[boxes_.order[0]] < 512;
  }

  void read(std::size_t n, char* origin, Pointwise::Output own) {
    const Formula::Node& node = formula_.nodes[n];
    auto [offset, strides] =
        node.kind != NodeKind::inside ? in_box(node.array.place) : std::pair<std::int64_t, Extents>{};
    const std::int64_t bytes = element_size(node.type);
    if (node.array.is_bits) {
      values_[n] = as_input(own = held(n, boolean, formula_.all()));
    } else if (node.array.windows.empty()) {
      values_[n] = {origin + (offset * bytes), own.type, strides};
      // Short rows would make for short loops, so what is the same in all of them is repeated over the box.
      if (!repeats(n)) return;
      own = held(n, node.type, formula_.all());
      if (!has_same_columns_) copy(values_[n], own, size_);
      values_[n] = as_input(own);
      return;
    }
    std::fill_n(static_cast<char*>(own.data), boxes_.capacity * bytes, 0);
    Extents skipped{};
    Extents size = size_;
    for (const Formula::Window& window : node.array.windows) {
      const std::size_t d = window.dim();
      skipped[d] = std::max(skipped[d], -window.place.offset - start_[d]);
      size[d] = std::min(size[d], window.size - window.place.offset - start_[d]);
    }
    for (const std::size_t d : boxes_.order) {
      size[d] -= skipped[d];
      if (size[d] <= 0) return;
      offset += skipped[d] * strides[d];
      own.data = static_cast<char*>(own.data) + (skipped[d] * own.strides[d] * bytes);
    }
    if (!node.array.is_bits)
      return copy({origin != nullptr ? origin + (offset * bytes) : nullptr, own.type, strides, 1, 1}, own, size);
    for_each_run(size, strides, own.strides, [&, start = offset](auto from, auto to, auto count, auto stride) {
      for (std::int64_t j = 0, at = start + from; j < count; ++j, at += stride)
        static_cast<bool*>(own.data)[to + j] = ((origin[at >> 3] >> (at & 7)) & 1) != 0;
    });
  }

  void store(const Formula::Output& output, char* origin) const {
    const DType type = formula_.nodes[output.node].type;
    const auto [offset, strides] = in_box(output.array.place);
    if (!output.array.is_bits) {
      return copy(values_[output.node], {origin + (offset * element_size(type)), kernel_type(type), strides}, size_);
    }
    const Pointwise::Output bools = held(values_.size(), boolean, formula_.all());
    copy(values_[output.node], bools, size_);
    for_each_run(size_, strides, bools.strides, [&, start = offset](auto to, auto from, auto count, auto /*stride*/) {
      for (std::int64_t j = 0; j < count; j += 8) {
        std::uint64_t eight = 0;
        std::memcpy(&eight, static_cast<const char*>(bools.data) + from + j, sizeof(eight));
        origin[(start + to + j) / 8] = static_cast<char>((eight * 0x0102040810204080) >> 56U);
      }
    });
  }

  void fold(std::size_t n) {
    const Formula::Node& node = formula_.nodes[n];
    const Pointwise::Output wide = held(values_.size(), float64, formula_.all());
    copy(values_[node.operands[0]], wide, size_);
    const auto* const x = static_cast<const double*>(wide.data);
    const Extents kept = held(n, float64, boxes_.traits[n].dims).strides;
    std::int64_t results = 1;
    double each = 1;
    for (const std::size_t d : boxes_.order) kept[d] != 0 ? results *= size_[d] : each *= static_cast<double>(size_[d]);
    std::vector<Folded>& states = folded[n];
    states.resize(results);

    const auto sums_of = [&](const auto& term) {
      std::vector<double> sums(results);
      for_each_run(size_, kept, wide.strides, [&](auto to, auto from, std::int64_t count, auto stride) {
        double total = 0;
        if (stride == 0) {
#pragma omp simd reduction(+ : total)
          for (std::int64_t j = 0; j < count; ++j) total += term(to, x[from + j]);
          sums[to] += total;
        } else {
#pragma omp simd
          for (std::int64_t j = 0; j < count; ++j) sums[to + j] += term(to + j, x[from + j]);
        }
      });
      return sums;
    };
    if (node.fold == Formula::Fold::sum || node.needs_moments()) {
      std::vector<double> sums = sums_of([](std::int64_t, double value) { return value; });
      for (std::int64_t i = 0; i < results; ++i) states[i].total.add(std::exchange(sums[i], sums[i] / each));
      if (!node.needs_moments()) return;
      const auto squares = sums_of([&](std::int64_t i, double value) { return (value - sums[i]) * (value - sums[i]); });
      for (std::int64_t i = 0; i < results; ++i) states[i].moments.merge({each, sums[i], 0, squares[i]});
      return;
    }
    for_each_run(size_, kept, wide.strides, [&](auto to, auto from, auto count, auto stride) {
      for (std::int64_t j = 0; j < count; ++j) {
        Folded& state = states[to + (j * stride)];
        node.fold == Formula::Fold::max ? state.greatest.add(x[from + j]) : state.squares.add(x[from + j]);
      }
    });
  }

  const Formula& formula_;
  const Boxes& boxes_;
  char* contracted_;
  std::vector<char*> origins_;  ///< Of each array's buffer.
  std::vector<Pointwise::Input> values_;
  std::unique_ptr<double[]> memory_;  ///< A box for each node, and one to spare.
  Extents start_{};
  Extents size_{};
  std::int64_t last_across_ = -1;
  bool has_same_columns_ = false;  ///< As the box before, and its size.
};

/// The values of the formula's contraction, if it has one. A filter's gradient is all in the first row.
std::vector<char> contract(const FormulaCall& call) {
  const Formula::Node* const node = call.formula.contracted();
  if (node == nullptr) return {};
  const auto& [problem, operands, rows, columns, is_wide] = *node->contraction;
  std::vector<char> values(rows * columns * element_size(node->type));
  void* const* const in = &call.data[call.data.size() - operands.size()];
  if (const auto* const product = std::get_if<MatmulCall::Problem>(&problem)) {
    cpu::run(MatmulCall{*product, in[0], in[1], values.data(), product->has_bias ? in[2] : nullptr});
  } else {
    cpu::run(ConvolutionCall::of(std::get<ConvolutionCall::Problem>(problem), in[0], in[1], values.data()));
  }
  return values;
}

}  // namespace

template <>
void run(const FormulaCall& call) {
  std::vector<char> contracted = contract(call);
  // The parts do not depend on the number of threads, so neither do the sums.
  const Boxes boxes{call.formula};
  const std::int64_t parts = std::clamp<std::int64_t>(64 / boxes.across, 1, boxes.down);
  std::vector<std::vector<std::vector<Folded>>> partial(boxes.has_late && parts > 1 ? boxes.across * parts : 0);

#pragma omp parallel if (call.formula.volume(call.formula.all()) > parallel_grain)
  {
    Interpreter interpreter{call, boxes, contracted.data()};
#pragma omp for schedule(static)
    for (std::int64_t task = 0; task < boxes.across * parts; ++task) {
      const std::int64_t part = task % parts;
      interpreter.folded.assign(call.formula.nodes.size(), {});
      for (std::int64_t down = boxes.down * part / parts; down < boxes.down * (part + 1) / parts; ++down) {
        interpreter.run(down, task / parts, false);
      }
      if (boxes.has_late && parts == 1) interpreter.run(0, task, true);
      if (!partial.empty()) partial[task] = interpreter.folded;
    }
#pragma omp for schedule(static)
    for (std::int64_t first = 0; first < std::ssize(partial); first += parts) {
      interpreter.folded = partial[first];
      for (std::int64_t task = first + 1; task < first + parts; ++task) {
        for (std::size_t n = 0; n < partial[task].size(); ++n) {
          for (std::size_t i = 0; i < partial[task][n].size(); ++i) interpreter.folded[n][i].merge(partial[task][n][i]);
        }
      }
      interpreter.run(0, first / parts, true);
    }
  }
}

}  // namespace autograd::detail::cpu
