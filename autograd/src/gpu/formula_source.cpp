#include "gpu/formula_source.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "core/layout.hpp"

namespace autograd::detail::gpu {
namespace {

// What kernels/number.hpp has, without the headers, which would take NVRTC longer than the kernel does.
constexpr std::string_view preamble = R"(
#define KERNELS_PORTABLE __forceinline__
namespace std {
using ::ceil; using ::cos; using ::erf; using ::exp; using ::expm1; using ::floor; using ::fmod; using ::log;
using ::log1p; using ::pow; using ::rint; using ::sin; using ::sqrt; using ::tanh;
using int64_t = long long;
using uint64_t = unsigned long long;
}
struct Half { unsigned short bits; };
struct BFloat16 { unsigned short bits; };
template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool Real = same<T, float> || same<T, double>;
template <class T> KERNELS_PORTABLE bool is_nan(T x) { return x != x; }

template <class To, class From> KERNELS_PORTABLE To convert(From x) {
  if constexpr (same<To, From>) {
    return x;
  } else if constexpr (same<From, Half>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return convert<To>(wide);
  } else if constexpr (same<From, BFloat16>) {
    return convert<To>(__uint_as_float(unsigned(x.bits) << 16));
  } else if constexpr (same<To, Half>) {
    Half narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(float(x)));
    return narrow;
  } else if constexpr (same<To, BFloat16>) {
    BFloat16 narrow;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(float(x)));
#else
    const unsigned bits = __float_as_uint(float(x));
    narrow.bits = is_nan(float(x)) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
    return narrow;
  } else if constexpr (same<To, bool>) {
    return x != 0;
  } else if constexpr (Real<To>) {
    return To(x);
  } else {
    return To(std::int64_t(x));
  }
}

// Adding -0 changes no number, and these forms keep the compiler from fusing a product into the next node's sum. It
// would fuse only one of those in a * c - b * c, which then is not 0 where a equals b.
template <class T> KERNELS_PORTABLE T rounded(T x) { return x; }
KERNELS_PORTABLE float rounded(float x) { return __fadd_rn(x, -0.0f); }
KERNELS_PORTABLE double rounded(double x) { return __dadd_rn(x, -0.0); }

template <class T, int Width> struct alignas(sizeof(T) * Width < 16 ? sizeof(T) * Width : 16) Pack { T lanes[Width]; };
)";

std::string_view type_name(DType dtype) {
  constexpr std::array names{"bool", "unsigned char", "int", "std::int64_t", "Half", "BFloat16", "float", "double"};
  return names.at(static_cast<std::size_t>(kernel_type(dtype)));
}

bool moves_in_packs(const FormulaCall::Array& array, std::int64_t width) {
  const std::int64_t alignment = std::min<std::int64_t>(16, width * element_size(array.dtype));
  return array.strides[0] == 1 && reinterpret_cast<std::uintptr_t>(array.data) % alignment == 0 &&
         std::all_of(array.strides.begin() + 1, array.strides.end(), [&](auto stride) { return stride % width == 0; });
}

std::string operand_text(const Formula::Operand& operand, DType compute) {
  std::string value;
  if (const auto* input = std::get_if<Formula::Input>(&operand)) {
    value = fmt::format("x{}.lanes[k]", input->index);
  } else if (const auto* earlier = std::get_if<Formula::Earlier>(&operand)) {
    value = fmt::format("v{}", earlier->node);
  } else if (const auto& constant = std::get<Scalar>(operand); compute == int64) {
    value = fmt::format("{:#x}ULL", static_cast<std::uint64_t>(constant.integer()));
  } else {
    value = fmt::format("__longlong_as_double({:#x}ULL)", std::bit_cast<std::uint64_t>(constant.real()));
  }
  return fmt::format("convert<{}>({})", type_name(compute), value);
}

std::string definitions(const Formula& formula) {
  std::set<kernels::Function> used;
  for (const Formula::Node& node : formula.nodes) used.insert(node.function);
  std::string text;
  for (const kernels::Function function : used) {
    const kernels::FunctionInfo info = kernels::info(function);
    text += fmt::format("template <class T> KERNELS_PORTABLE T {}_of(T a, T b = 0, T c = 0) {{ return T({}); }}\n",
                        info.name, info.expression);
  }
  return text;
}

/// Each thread does `width` neighbours along the innermost dimension.
class Writer {
 public:
  Writer(const FormulaCall& call, std::int64_t width) : call_(call), width_(width) {}

  std::string kernel(bool is_large) {
    line("struct Arrays {{ void* at[{}]; }};", call_.inputs.size() + call_.outputs.size());
    line(R"(extern "C" __global__ __launch_bounds__({}) void formula(const Arrays arrays, std::uint64_t threads) {{)",
         FormulaSource::block_size);
    line("  auto rest = {}(blockIdx.x) * blockDim.x + threadIdx.x;", is_large ? "std::uint64_t" : "unsigned");
    line("  if (rest >= threads) return;\n  rest *= {};", width_);
    for (std::size_t d = 0; d + 1 < call_.sizes.size(); ++d) {
      line("  const std::int64_t i{0} = rest % {1}U;\n  rest /= {1}U;", d, call_.sizes[d]);
    }
    line("  const std::int64_t i{} = rest;", call_.sizes.size() - 1);
    for (std::size_t k = 0; k < call_.inputs.size(); ++k) load(k);
    compute();
    for (std::size_t k = 0; k < call_.outputs.size(); ++k) store(k);
    return text_ + "}\n";
  }

 private:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  [[nodiscard]] std::string pack(const FormulaCall::Array& array) const {
    return fmt::format("Pack<{}, {}>", type_name(array.dtype), width_);
  }

  [[nodiscard]] std::string each_lane() const {
    return fmt::format("#pragma unroll\n  for (int k = 0; k < {}; ++k)", width_);
  }

  static std::string address(const FormulaCall::Array& array, std::size_t position) {
    std::string text = fmt::format("(({}*)arrays.at[{}]", type_name(array.dtype), position);
    for (std::size_t d = 0; d < array.strides.size(); ++d) text += fmt::format(" + i{} * {}LL", d, array.strides[d]);
    return text + ")";
  }

  void load(std::size_t k) {
    const FormulaCall::Array& array = call_.inputs[k];
    if (moves_in_packs(array, width_)) return line("  const auto x{} = *({}*){};", k, pack(array), address(array, k));
    line("  {} x{};\n{} x{}.lanes[k] = {}[k * {}LL];", pack(array), k, each_lane(), k, address(array, k),
         array.strides[0]);
  }

  void compute() {
    for (std::size_t k = 0; k < call_.outputs.size(); ++k) line("  {} y{};", pack(call_.outputs[k]), k);
    line("{} {{", each_lane());
    for (std::size_t n = 0; n < call_.formula.nodes.size(); ++n) {
      const Formula::Node& node = call_.formula.nodes[n];
      std::vector<std::string> operands;
      operands.reserve(node.operands.size());
      for (const Formula::Operand& operand : node.operands) operands.push_back(operand_text(operand, node.compute));
      line("    const auto v{} = rounded(convert<{}>({}_of({})));", n, type_name(node.result),
           kernels::info(node.function).name, fmt::format("{}", fmt::join(operands, ", ")));
    }
    for (std::size_t k = 0; k < call_.outputs.size(); ++k) line("    y{}.lanes[k] = v{};", k, call_.formula.outputs[k]);
    line("  }}");
  }

  void store(std::size_t k) {
    const FormulaCall::Array& array = call_.outputs[k];
    const std::string to = address(array, call_.inputs.size() + k);
    if (moves_in_packs(array, width_)) return line("  *({}*){} = y{};", pack(array), to, k);
    line("{} {}[k * {}LL] = y{}.lanes[k];", each_lane(), to, array.strides[0], k);
  }

  const FormulaCall& call_;
  std::int64_t width_;
  std::string text_;
};

}  // namespace

FormulaSource source_for(const FormulaCall& call) {
  // One 16-byte move of the narrowest operand, and no more than eight elements.
  std::int64_t narrowest = 8;
  for (const auto* arrays : {&call.inputs, &call.outputs}) {
    for (const FormulaCall::Array& array : *arrays)
      narrowest = std::min<std::int64_t>(narrowest, element_size(array.dtype));
  }
  std::int64_t width = std::min<std::int64_t>(8, 16 / narrowest);
  while (call.sizes[0] % width != 0) width /= 2;

  const std::int64_t count = product(call.sizes, 0, std::ssize(call.sizes));
  return {fmt::format("{}{}\n{}{}", preamble, kernels::helpers_text, definitions(call.formula),
                      Writer{call, width}.kernel(count > std::int64_t{1} << 31)),
          static_cast<std::uint64_t>(count / width)};
}

}  // namespace autograd::detail::gpu
