// Blocks that no pass knows by name: they give the eager results, and move no more memory than they must.
#include "compile/blocks.hpp"
#include "compile/every_rewrite.hpp"

namespace {

using namespace blocks;  // NOLINT(google-build-using-namespace)

/// In float32 tensors of `elements`, the memory that the steps move, but for the flips that keep a block apart.
double units_moved(const ag::Profile& profile, std::int64_t elements) {
  std::int64_t bytes = 0;
  for (const ag::Profile::Step& done : profile.steps) bytes += done.op == "flip" ? 0 : done.bytes;
  return static_cast<double>(bytes) / 4 / static_cast<double>(elements);
}

}  // namespace

TEST_CASE("a block moves no more memory than its arithmetic needs", "[fusion]") {
  for (const Case& each : cases()) {
    const Shape shape = each.takes_images ? Shape{4, 32, 48, 48} : Shape{512, 256};
    auto step = ag::compile(
        step_for(each.block, shape, {ag::float32}, each.takes_images ? channels_last : ag::MemoryFormat::contiguous)());
    const std::int64_t elements = step()[1].numel();
    const double units = units_moved(step.profile(), elements);
    INFO(each.name << "\n" << step.trace());
    CHECK(units < each.most + 0.1);
    CHECK(units >= 4);
  }
}

TEST_CASE("gradients that are kept, or added to earlier ones, cost no further pass", "[fusion]") {
  const Tensor temperature = ag::full({}, 1.5, {.requires_grad = true});
  const auto units_for = [](const Tensor& x, const std::function<Tensor(const Tensor&)>& block) {
    auto step = ag::compile([&](const Tensor& input) {
      const Tensor leaf = input.detach().requires_grad_();
      const Tensor y = block(leaf);
      y.backward(y.detach().flip(0));
      return leaf.grad();
    });
    for (int call = 0; call < 2; ++call) step(x);
    return units_moved(step.profile(), x.numel());
  };
  const auto tempered = [&](const Tensor& x) { return (x / temperature).softmax(-1); };
  const auto standardised = [](const Tensor& x) { return (x - x.mean(0)) / (x.var(0) + 1e-5).sqrt(); };
  CHECK(units_for(ag::randn({512, 256}), tempered) == Approx(5).margin(0.1));
  CHECK(units_for(ag::randn({512, 256}), standardised) == Approx(8).margin(0.1));
}

DEVICE_TEST_CASE("a fused block gives the eager results", "[fusion]") {
  // Part-filled tiles, rows of several warps, several blocks to a sum, and sizes that take no packs.
  const auto [rows, images, dtype, format] =
      GENERATE(std::tuple{Shape{301, 520}, Shape{5, 40, 23, 19}, ag::float32, channels_last},
               std::tuple{Shape{37, 54}, Shape{3, 12, 56, 60}, ag::float64, ag::MemoryFormat::contiguous});
  for (const Case& each : cases()) {
    CAPTURE(each.name, rows, images);
    trace_if_equal_to_eager(step_for(each.block, each.takes_images ? images : rows, {dtype, device},
                                     each.takes_images ? format : ag::MemoryFormat::contiguous),
                            dtype == ag::float64 ? 1e-11 : 1e-4);
  }
}

DEVICE_TEST_CASE("norms of long rows and in half types give the eager results", "[fusion]") {
  const auto [dtype, tolerance] =
      GENERATE(std::pair{ag::float32, 1e-4}, std::pair{ag::float16, 0x1p-8}, std::pair{ag::bfloat16, 0x1p-5});
  const Block of_rows = [](const Tensor& x, const Tensors& p) {
    return silu(layer_norm(x + 1, x.size(1), {p[0], p[1]}));
  };
  const Block of_groups = [](const Tensor& x, const Tensors& p) { return silu(group_norm(x + 1, 2, {p[0], p[1]})); };
  for (const Shape& shape : {Shape{9, 8192}, Shape{3, 20'008}, Shape{2, 9001}, Shape{3, 8, 60, 60}}) {
    CAPTURE(shape, ag::to_string(dtype));
    trace_if_equal_to_eager(
        step_for(shape.size() == 2 ? of_rows : of_groups, shape, {dtype, device}, ag::MemoryFormat::contiguous),
        tolerance);
  }
}

DEVICE_TEST_CASE("large operands in different orders give the eager results", "[fusion]") {
  const auto [shape, dtype, tolerance] =
      GENERATE(std::tuple{Shape{600, 520}, ag::bfloat16, 0x1p-5}, std::tuple{Shape{5501, 49}, ag::float32, 1e-4});
  trace_if_equal_to_eager(step_for(mixed_orders, shape, {dtype, device}, ag::MemoryFormat::contiguous), tolerance);
}

DEVICE_TEST_CASE("large blocks with pairs innermost, or with many sums, give the eager results", "[fusion]") {
  const auto [dtype, tolerance] = GENERATE(std::pair{ag::bfloat16, 0x1p-5}, std::pair{ag::float32, 1e-4});
  for (const Case& each : cases()) {
    const bool is_wanted = std::ranges::any_of(std::array{"pairs", "shuffle", "modulated"}, [&](const char* word) {
      return each.name.find(word) != std::string::npos;
    });
    if (!is_wanted) continue;
    CAPTURE(each.name, ag::to_string(dtype));
    trace_if_equal_to_eager(step_for(each.block, each.takes_images ? Shape{70, 240, 10, 13} : Shape{1100, 272},
                                     {dtype, device}, each.takes_images ? channels_last : ag::MemoryFormat::contiguous),
                            tolerance);
  }
}

TEST_CASE("a mask of bits is right at a single element, and under a padding", "[fusion]") {
  for (const Block& block : partly_read_masks()) {
    const MakeStep make = step_for(block, {4, 16}, {ag::float64}, ag::MemoryFormat::contiguous);
    ag::manual_seed(5);
    const Tensors expected = make()();
    ag::manual_seed(5);
    EveryRewrite compiled{[step = make()](const Tensor&) { return step(); }};
    const Tensors found = compiled(ag::zeros({1}));
    INFO(compiled.trace());
    CHECK_THAT(compiled.trace(), ContainsSubstring("uint8["));
    for (std::size_t k = 0; k < found.size(); ++k) CHECK(error_between(found[k], expected[k]) < 1e-12);
  }
}

DEVICE_TEST_CASE("a fused quotient is the eager one, over all of float's range", "[fusion]") {
  const auto both_signs = [&](const Tensor& sizes) { return ag::cat({sizes, -sizes}).to(ag::float32).to(device); };
  const Tensor special = ag::tensor({0.0, 1.0, 3.0, 1e-44, 1e-39, 1e38, 3.4e38, double{INFINITY}, double{NAN}});
  const Tensor a =
      both_signs(ag::cat({special.to(ag::float32), ag::arange(1, 200) * 7.0, (ag::randn({300}) * 25).exp()}));
  const Tensor b =
      both_signs(ag::cat({special.to(ag::float32), ag::arange(1, 24) * 1.0, (ag::randn({96}) * 25).exp()}));
  const auto quotients = [](const Tensor& x, const Tensor& y) { return -(x.unsqueeze(1) / y); };
  auto step = ag::compile(quotients);
  const Tensor found = step(a, b);
  const Tensor exact = quotients(a, b);
  REQUIRE(kernels_with(step.trace(), "div") == 1);
  CHECK(allclose(found, exact, {.rtol = 0x1p-22, .atol = 1e-44, .equal_nan = true}));
  CHECK(allclose(1 / found, 1 / exact, {.rtol = 1e-5, .atol = 1e-44, .equal_nan = true}));
  CHECK(equal(found.slice(0, 9, 208).slice(1, 9, 32), exact.slice(0, 9, 208).slice(1, 9, 32)));
}

DEVICE_TEST_CASE("a variance that shares the mean's pass is as accurate as one that waits for it", "[fusion]") {
  const auto [level, spread] = GENERATE(std::pair{1e4, 1.0}, std::pair{0.0, 1e25}, std::pair{1e-25, 1e-26});
  const Tensor x = (ag::randn({5000, 8}, {.device = device}) * spread) + level;
  x.select(1, 3).fill_(level + (0.1 * spread));
  auto step = ag::compile([](const Tensor& data) {
    const Tensor leaf = data.detach().requires_grad_();
    const Tensor deviation = leaf.std(0);
    deviation.sum().backward();
    return Tensors{deviation.detach(), leaf.grad()};
  });
  const Tensors results = step(x);
  const Tensor exact = x.to(ag::float64).requires_grad_();
  exact.std(0).sum().backward();
  CHECK(kernels_with(step.trace(), "deviation") == 1);
  CHECK(error_between(results[0], exact.std(0)) < 1e-5);
  CHECK(error_between(results[1], exact.grad()) < 1e-3);
  // Equal elements have no spread, and so no gradient.
  CHECK(results[0][3].item<float>() == 0);
  CHECK(results[1].select(1, 3).abs().max().item<float>() == 0);
}

DEVICE_TEST_CASE("distances from the maximum stay infinite where an element is masked", "[fusion]") {
  const Tensor x = ag::randn({300, 8}, {.device = device});
  x[0][2].fill_(-INFINITY);
  const auto inverse_distance = [](const Tensor& data) { return 1 / (data - data.amax(0, kept)).norm({.dim = 0}); };
  CHECK(error_between(ag::compile(inverse_distance)(x), inverse_distance(x)) < 1e-5);
}

DEVICE_TEST_CASE("the gradients of slices are joined if they cover the tensor, however they are cut", "[fusion]") {
  using Cut = std::function<Tensors(const Tensor&)>;
  const auto pads_for = [&](const Cut& cut) {
    const Block block = [=](const Tensor& x, const Tensors&) {
      Tensors parts;
      for (const Tensor& part : cut(x)) parts.push_back((part * (1 + std::ssize(parts))).sin().flatten());
      return ag::cat(parts).view({2, -1});
    };
    const std::string trace = trace_if_equal_to_eager(
        step_for(block, {4, 12, 6}, {ag::float64, device}, ag::MemoryFormat::contiguous), 1e-12);
    return steps_named(trace, "pad");
  };
  const auto every = [](std::int64_t dim, std::int64_t step, const Shape& starts, const Tensor& x) {
    Tensors parts;
    for (const std::int64_t start : starts) parts.push_back(x.slice(dim, start, {}, step));
    return parts;
  };
  CHECK(pads_for([&](const Tensor& x) { return every(1, 3, {2, 0, 1, 0}, x); }) == 0);
  CHECK(pads_for([&](const Tensor& x) { return Tensors{x.slice(2, 1, {}, 2), x, x.slice(2, 0, {}, 2)}; }) == 0);
  CHECK(pads_for([](const Tensor& x) {
          Tensors parts;
          for (const int k : {0, 1, 2, 3}) parts.push_back(x.slice(1, k % 2, {}, 2).slice(2, k / 2, {}, 2));
          return parts;
        }) == 0);
  CHECK(pads_for([&](const Tensor& x) { return every(1, 3, {0, 2}, x); }) == 2);
  CHECK(pads_for([&](const Tensor& x) { return every(1, 2, {0, 3}, x); }) == 2);
  CHECK(pads_for([&](const Tensor& x) { return every(1, 5, {0, 1, 2, 3, 4}, x); }) == 5);
}

DEVICE_TEST_CASE("random programs of reductions, norms and rearrangements give the eager results", "[fusion]") {
  const std::vector<unsigned> chosen = seeds(device.is_cpu() ? 150 : 12);
  int folds = 0;
  for (const unsigned seed : chosen) {
    CAPTURE(seed);
    const ag::DType dtype = seed % 2 == 0 ? ag::float64 : ag::float32;
    const MakeStep make = [=] { return [=] { return random_program(seed, {dtype, device}); }; };
    folds += count_in(trace_if_equal_to_eager(make, dtype == ag::float64 ? 1e-10 : 2e-4), " sum");
  }
  CHECK(folds > std::ssize(chosen));
}
