#include "generator/term.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/layouts.hpp"

namespace cudnnxx::detail::generator {

namespace {

Term make(Definition definition) { return std::make_shared<const Definition>(std::move(definition)); }

Definition shaped(const Layout& layout) {
  return {.type = layout.type(),
          .dims = dims_of(layout),
          .strides = {layout.strides().begin(), layout.strides().end()},
          .alignment = layout.alignment().bytes};
}

/// Whether it is a float in registers, and smaller in memory.
bool is_narrow(cudnnDataType_t type) {
  return type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16 || is_float8(type);
}

/// Folds the axes that are 1 in `dims`, which may leave out the last of x's.
Definition folded(Fold fold, const Term& x, const Extents& dims) {
  Definition result{.type = x->type, .dims = dims, .formula = "a", .reads = {{x}}, .fold = fold};
  if (is_narrow(x->type)) result.type = CUDNN_DATA_FLOAT;
  std::vector order = axes_by_stride(x->strides);
  result.reads[0].at.resize(order.size());
  for (const std::size_t axis : order) {
    if (axis < dims.size() && dims[axis] == x->dims[axis]) continue;
    result.reads[0].at[axis] = fmt::format("r{}", result.loops.size());
    result.loops.push_back(x->dims[axis]);
  }
  std::erase(order, static_cast<int>(dims.size()));
  result.strides = packed_strides(dims, order);
  return result;
}

/// One thread computes one element, so a long fold with few results becomes many partial folds and a fold of those.
/// Nothing is atomic, and the order of the additions is the same on every run.
Term shared_out(Definition whole) {
  constexpr std::int64_t enough_threads = 1 << 17;
  constexpr std::int64_t warp = 32;
  const std::int64_t turns = volume(whole.loops);
  // Where the last loop runs along memory, neighbouring threads should take neighbouring turns.
  const bool runs_along_memory = std::ranges::all_of(whole.reads, [&](const Read& read) {
    const auto axis = std::ranges::find(read.at, fmt::format("r{}", whole.loops.size() - 1));
    return axis != read.at.end() && read.term->strides[axis - read.at.begin()] == 1;
  });
  const std::int64_t wanted = std::max(enough_threads / volume(whole.dims), runs_along_memory ? warp : 1);
  const std::int64_t parts = std::min(wanted, std::max(turns / (2 * warp), warp));
  if (turns < 8 * warp || parts < 2) return make(std::move(whole));

  Definition partial = whole;
  std::vector order = axes_by_stride(whole.strides);
  order.insert(runs_along_memory ? order.end() : order.begin(), static_cast<int>(order.size()));
  partial.dims.push_back(parts);
  partial.strides = packed_strides(partial.dims, order);
  partial.is_partial = partial.is_stored = true;
  Definition rest = folded(whole.fold, make(std::move(partial)), whole.dims);
  rest.strides = whole.strides;
  return shared_out(std::move(rest));
}

}  // namespace

std::int64_t volume(const Extents& dims) {
  return std::reduce(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies{});
}

bool is_integer(cudnnDataType_t type) { return !is_narrow(type) && type != compute_type(type); }

std::vector<int> axes_by_stride(Ints strides) {
  std::vector<int> axes(strides.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](int axis) { return std::pair{-strides[axis], axis}; });
  return axes;
}

Extents packed_strides(const Extents& dims, const std::vector<int>& order) {
  Extents strides(dims.size());
  std::int64_t stride = volume(dims);
  for (const int axis : order) strides[axis] = stride /= dims[axis];
  return strides;
}

bool same_memory(const Layout& a, const Layout& b) {
  bool same = a.type() == b.type() && std::ranges::equal(a.dims(), b.dims());
  for (int axis = 0; same && axis < a.rank(); ++axis) same = a.dim(axis) == 1 || a.strides()[axis] == b.strides()[axis];
  return same;
}

std::string literal(double value) {
  return fmt::format("__uint_as_float({:#x}U)", std::bit_cast<std::uint32_t>(static_cast<float>(value)));
}

Term operand(std::size_t slot, const Slot& described) {
  Definition result =
      described.use == Use::host_scalar ? Definition{described.layout.type()} : shaped(described.layout);
  result.slot = slot;
  return make(std::move(result));
}

Term constant(double value) {
  return make({.type = CUDNN_DATA_DOUBLE,
               .formula = fmt::format("__longlong_as_double({:#x}ULL)", std::bit_cast<std::uint64_t>(value))});
}

Term map(cudnnDataType_t type, std::string formula, const std::vector<Term>& inputs, Tolerance tolerance) {
  // Read twice, one value could be at both ends of its range in a check, which would then know nothing of `x != x`.
  if (inputs.size() == 2 && inputs[0] == inputs[1])
    return map(type, fmt::format("[=](auto b) {{ return {}; }}(a)", formula), {inputs[0]}, tolerance);
  const Term model =
      std::ranges::max(inputs, {}, [](const Term& x) { return std::pair{x->dims.size(), volume(x->dims)}; });
  Definition result{.type = type, .dims = model->dims, .formula = std::move(formula), .tolerance = tolerance};
  for (const Term& input : inputs) {
    result.reads.push_back({input});
    for (std::size_t axis = 0; axis < input->dims.size(); ++axis) {
      result.dims[axis] = std::max(result.dims[axis], input->dims[axis]);
    }
  }
  result.strides = packed_strides(result.dims, axes_by_stride(model->strides));
  return make(std::move(result));
}

Term arithmetic(std::string formula, std::vector<Term> inputs, Tolerance tolerance) {
  const auto is_double = [](const Term& x) { return x->type == CUDNN_DATA_DOUBLE && !x->dims.empty(); };
  const cudnnDataType_t type = std::ranges::any_of(inputs, is_double) ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
  for (Term& input : inputs) {
    if (!is_narrow(input->type)) input = convert(type, input);
  }
  return map(type, std::move(formula), inputs, tolerance);
}

Term convert(cudnnDataType_t type, const Term& x) {
  if (x->type == type) return x;
  if (type == CUDNN_DATA_BOOLEAN) return map(type, "a != 0", {x}, exact);
  if (is_float8(type)) return map(type, fmt::format("round_to<{}>(a)", name_of(type)), {x}, exact);
  if (is_integer(type)) return map(type, fmt::format("saturate<{}>(a)", name_of(type)), {x}, exact);
  // An engine that goes on from the value before it was rounded is right too.
  if (type == CUDNN_DATA_HALF) return map(type, "round_to<half>(a)", {x}, {0x1p-11, 0x1p-25});
  if (type == CUDNN_DATA_BFLOAT16) return map(type, "round_to<bfloat16>(a)", {x}, {0x1p-8, 0x1p-125});
  return map(type, "a", {x}, exact);
}

Term tabulate(const Layout& result, std::string formula) {
  Definition table = shaped(result);
  table.formula = std::move(formula);
  return make(std::move(table));
}

Term gather(const Layout& result, Fold fold, Extents loops, std::string formula, std::vector<Read> reads,
            Tolerance tolerance) {
  const Extents dims = dims_of(result);
  return shared_out({.type = result.type(),
                     .dims = dims,
                     .strides = packed_strides(dims, axes_by_stride(result.strides())),
                     .formula = std::move(formula),
                     .tolerance = tolerance,
                     .reads = std::move(reads),
                     .fold = fold,
                     .loops = std::move(loops)});
}

Term reduce(Fold fold, const Term& x, Ints dims) {
  const Term values = is_integer(x->type) ? convert(CUDNN_DATA_FLOAT, x) : x;
  if (std::ranges::equal(dims, x->dims)) return convert(compute_type(x->type), values);
  return shared_out(folded(fold, values, {dims.begin(), dims.end()}));
}

Term staged(const Term& x, const Layout& layout) {
  const bool is_in_memory = (x->slot || x->is_stored) && x->alignment >= layout.alignment().bytes;
  if (is_in_memory && same_memory({x->type, x->dims, x->strides, Alignment{}}, layout)) return x;
  Definition copy = shaped(layout);
  copy.formula = "a";
  copy.reads = {{convert(copy.type, x)}};
  copy.is_stored = true;
  return make(std::move(copy));
}

Term call(SharedExecutable library, const std::vector<Term>& inputs, const Layout& result,
          std::optional<std::size_t> slot) {
  Definition called = shaped(result);
  for (const Term& input : inputs) called.reads.push_back({input});
  called.slot = slot;
  called.is_stored = true;
  called.library = std::move(library);
  return make(std::move(called));
}

Output blended(const Term& value, const Term& place, Blending blend) {
  Term result = blend.alpha == 1 ? value : value * blend.alpha;
  // An engine may round a floating result before it adds.
  if (blend.beta != 0) result = (is_integer(place->type) ? result : convert(place->type, result)) + place * blend.beta;
  return {convert(place->type, result), place};
}

}  // namespace cudnnxx::detail::generator
