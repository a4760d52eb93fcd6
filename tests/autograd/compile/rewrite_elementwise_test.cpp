#include <random>

#include "compile/rewrites.hpp"

#ifdef AUTOGRAD_WITH_CUDA
#include "device/codegen/formula_source.hpp"
#include "device/codegen/runtime_compiler.hpp"
#endif

namespace {

/// A step whose operands change from call to call, so that none of its work is hoisted.
MakeStep step_of(const std::vector<Shape>& shapes, ag::TensorOptions options,
                 const std::function<Tensors(Tensors)>& body) {
  return [=] {
    return [=] {
      Tensors operands;
      for (const Shape& shape : shapes) operands.push_back(ag::randn(shape, options));
      return body(operands);
    };
  };
}

/// Elementwise ops, views, sums and changes in place, drawn from `seed`, and then the gradients of the leaves.
Tensors random_graph(Tensors values, unsigned seed) {
  std::mt19937 engine{seed};
  const Tensors leaves{values[0].requires_grad_(), values[1].requires_grad_()};
  const auto pick = [&] { return values[values.size() - 1 - (engine() % std::min<std::size_t>(values.size(), 5))]; };
  const Tensor state = values[2];
  values.pop_back();
  for (int i = 0; i < 14; ++i) {
    const Tensor a = pick();
    const Tensor b = pick();
    switch (engine() % 10) {
      case 0: values.push_back(a + b); break;
      case 1: values.push_back(a * tanh(b)); break;
      case 2: values.push_back(relu(a) - 0.5); break;
      case 3: values.push_back(where(a > b + 0.1, a, sin(b))); break;
      case 4: values.push_back(a.transpose(0, 1)); break;
      case 5: values.push_back(a - a.mean({0}, {.keepdim = true})); break;
      case 6: values.push_back((a * 2).add_(b).relu_()); break;
      case 7: values.push_back(sigmoid(a.reshape({-1})).view(a.shape()) + state.clone()); break;
      case 8: state.mul_(0.5).add_(a.detach()); break;
      default: state.narrow(0, 1, 3).copy_((state.narrow(0, 0, 3) + b.detach().narrow(0, 2, 3)) * 0.5); break;
    }
  }
  const Tensor last = values.back() + leaves[0] + leaves[1];
  (last * pick()).sum().backward();
  return {last, pick(), state, leaves[0].grad(), leaves[1].grad()};
}

}  // namespace

DEVICE_TEST_CASE("a chain of elementwise ops is one step, with its broadcasts, strides and types", "[rewrite]") {
  const auto chain = [](Tensors x) {
    const Tensor gate = (x[2].transpose(0, 2) > 0.25).to(ag::int32) * 3;
    return Tensors{gelu((x[0] * x[1]) + gate).to(x[0].dtype())};
  };
  for (const auto& [dtype, tolerance] : {std::pair{ag::float64, 1e-13}, {ag::float32, 1e-6}, {ag::bfloat16, 1e-2}}) {
    // Sizes that take whole packs, and sizes that take none.
    for (const std::int64_t inner : {1024, 5}) {
      const auto trace =
          trace_if_equal_to_eager(step_of({{3, 7, inner}, {inner}, {inner, 7, 3}}, {dtype, device}, chain), tolerance);
      CHECK(count_in(trace, "= fused[") == 1);
      CHECK(steps_named(trace, "mul") + steps_named(trace, "gelu") == 0);
    }
  }
}

DEVICE_TEST_CASE("a fused chain rounds where its steps did, and keeps a value that is needed elsewhere", "[rewrite]") {
  const auto chain = [](Tensors x) {
    const Tensor large = x[0] + 1024;
    return Tensors{large, (large - 1024).view({8, 8}) * 2};
  };
  CHECK(count_in(trace_if_equal_to_eager(step_of({{64}}, {ag::float16, device}, chain), 0), "= fused[add sub mul]") ==
        1);
}

DEVICE_TEST_CASE("steps that read each other's results at other places work them out again or stay apart",
                 "[rewrite]") {
  const auto shifted = [](Tensors x) {
    const Tensor y = x[0] * 2;
    x[1].narrow(0, 1, 63).copy_(x[1].narrow(0, 0, 63) + 1);
    return Tensors{y + y.transpose(0, 1), x[1]};
  };
  const auto trace = trace_if_equal_to_eager(step_of({{16, 16}, {64}}, {ag::float32, device}, shifted), 0);
  CHECK(kernels_with(trace, "[mul mul add]") == 1);
  CHECK(steps_named(trace, "add") >= 1);
}

DEVICE_TEST_CASE("counters are advanced by one step", "[rewrite]") {
  const auto make = [&] {
    Tensors counters;
    for (int i = 0; i < 5; ++i) counters.push_back(ag::full({}, i, {ag::int64, device}));
    return [counters] {
      for (const Tensor& counter : counters) counter.add_(1);
      return counters;
    };
  };
  CHECK_THAT(trace_if_equal_to_eager(make, 0),
             ContainsSubstring("1 steps") && ContainsSubstring("fused[add add add add add]"));
}

DEVICE_TEST_CASE("random graphs give the same compiled and eagerly", "[rewrite]") {
  // Each new chain costs a GPU a run of NVRTC.
  int fused = 0;
  for (unsigned seed = 0; seed < (device.is_cpu() ? 150 : 6); ++seed) {
    CAPTURE(seed);
    const auto graph = [seed](Tensors x) { return random_graph(std::move(x), seed); };
    fused += count_in(trace_if_equal_to_eager(step_of({{8, 8}, {8, 8}, {8, 8}}, {ag::float64, device}, graph), 1e-12),
                      "= fused[");
  }
  CHECK(fused > 10);
}

#ifdef AUTOGRAD_WITH_CUDA
namespace {

namespace detail = ag::detail;

/// A kernel that applies every function in every type that it takes, and converts to and from every element type.
std::string source_of_everything() {
  using Kind = detail::Formula::Node::Kind;
  detail::Formula formula{.sizes = {3, 16}};
  const auto add = [&](kernels::Function function, ag::DType compute, ag::DType result, std::size_t input) {
    formula.outputs.push_back({formula.nodes.size(), {.place = {0, {1, 3}}}});
    formula.nodes.push_back({Kind::map, result, compute, std::vector(kernels::info(function).arity, input), function});
  };
  for (const ag::DType dtype :
       {ag::boolean, ag::uint8, ag::int32, ag::int64, ag::float16, ag::bfloat16, ag::float32, ag::float64}) {
    formula.nodes.push_back({.kind = Kind::read, .type = dtype, .array = {.place = {0, {16, 1}}}});
    add(kernels::Function::neg, ag::float32, dtype, formula.nodes.size() - 1);
  }
#define TESTS_ROW(name, ...)                                                                            \
  for (const ag::DType compute : {ag::float32, ag::float64, ag::int64}) {                               \
    const bool suits = compute != ag::int64 || kernels::info(kernels::Function::name).takes_integers(); \
    if (suits) add(kernels::Function::name, compute, compute, 0);                                       \
  }
  KERNELS_FUNCTIONS(TESTS_ROW)
#undef TESTS_ROW
  REQUIRE(formula.arrange());
  return detail::gpu::source_for(formula).formula.text;
}

std::string code_of(int capability, const std::string& source) {
  return detail::gpu::compile_kernels({}, capability, {source})[0];
}

}  // namespace

TEST_CASE("every elementwise function and element type compiles with NVRTC", "[rewrite]") {
  for (const int capability : {75, 90}) CHECK(code_of(capability, source_of_everything()).starts_with("\177ELF"));
  // A GPU that is newer than NVRTC gets PTX.
  CHECK_THAT(code_of(990, source_of_everything()), ContainsSubstring(".target sm_"));
  CHECK_REFUSED(code_of(90, "not C++"), "NVRTC could not build");
}

TEST_CASE("folds along rows and down them compile with NVRTC", "[rewrite]") {
  using Fold = detail::Formula::Fold;
  using Kind = detail::Formula::Node::Kind;
  const bool has_moments = GENERATE(false, true);
  detail::Formula formula{.sizes = {5000, 768},
                          .nodes = {{.kind = Kind::read, .type = ag::bfloat16, .array = {.place = {0, {768, 1}}}}}};
  for (const Fold fold :
       has_moments ? std::vector{Fold::mean, Fold::deviation} : std::vector{Fold::sum, Fold::max, Fold::root}) {
    for (const Shape& kept : has_moments ? std::vector<Shape>{{0, 1}} : std::vector<Shape>{{0, 1}, {1, 0}}) {
      formula.outputs.push_back({formula.nodes.size(), {.place = {0, kept}}});
      formula.nodes.push_back({Kind::fold, ag::float32, ag::float32, {0}, {}, fold, {.place = {0, kept}}, 1});
    }
  }
  REQUIRE(formula.arrange());
  const detail::gpu::FormulaSource source = detail::gpu::source_for(formula);
  CHECK(source.tiling.leaves_parts());
  const std::vector codes = detail::gpu::compile_kernels({}, 75, {source.formula.text, source.conclusion.text});
  CHECK(codes[0].starts_with("\177ELF"));
  CHECK(codes[0].find(source.formula.name) != std::string::npos);
  CHECK(codes[1].find(source.conclusion.name) != std::string::npos);

  // Another size, with other work before the folds, ends in the same kernel.
  formula.sizes = {9000, 1024};
  formula.nodes[0] = {.kind = Kind::read, .type = ag::float32, .array = {.place = {0, {1024, 1}}}};
  const detail::gpu::FormulaSource other = detail::gpu::source_for(formula);
  CHECK(other.formula.text != source.formula.text);
  CHECK(other.conclusion.text == source.conclusion.text);
}

TEST_CASE("a generated kernel is kept on disk, and a damaged file is made again", "[rewrite]") {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const auto build = [&](const fs::path& in) {
    return detail::gpu::compile_kernels(in, 90, {"__global__ void nothing() {}"})[0];
  };
  const std::string code = build(folder.path() / "new");
  const fs::path file = fs::directory_iterator{folder.path() / "new"} -> path();
  const auto size = fs::file_size(file);

  const auto long_ago = fs::last_write_time(file) - std::chrono::hours{1};
  fs::last_write_time(file, long_ago);
  CHECK(build(folder.path() / "new") == code);
  CHECK(fs::last_write_time(file) == long_ago);

  fs::resize_file(file, size - 1);
  CHECK(build(folder.path() / "new") == code);
  CHECK(fs::file_size(file) == size);
  CHECK(build(file / "not a folder") == code);
}
#endif
