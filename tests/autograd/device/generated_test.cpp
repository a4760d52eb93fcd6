// Generated kernels, built by the host's compiler and run thread by thread, against the CPU's reading of their
// formulas. That needs no GPU. It leaves out products, and whatever only CUDA's compiler or the hardware decides.
#include <dlfcn.h>

#include <fstream>
#include <set>

#include "compile/blocks.hpp"
#include "compile/every_rewrite.hpp"
#include "device/codegen/formula_source.hpp"
#include "ops/elementwise/fused.hpp"

namespace {

namespace detail = ag::detail;
using detail::gpu::FormulaSource;
using Value = detail::Trace::Value;

/// The buffers of a step, full of random numbers, and with margins that no kernel is to touch.
class Memory {
 public:
  Memory(const detail::Trace& trace, const detail::Trace::Step& step, std::int64_t points) {
    ag::manual_seed(3);
    step.for_each_value([&](const Value& value) {
      const ag::DType dtype = value.layout.dtype;
      const Shape shape{(trace.buffers[value.buffer].bytes / element_size(dtype)) + (2 * margin)};
      // A small array may well be a variance.
      const Tensor reals = value.layout.numel() * 4 < points ? ag::rand(shape) + 0.5 : ag::randn(shape);
      const Tensor wholes = ag::randint(dtype == ag::uint8 ? 256 : 2, shape);
      buffers.try_emplace(value.buffer, (is_floating_point(dtype) ? reals : wholes).to(dtype));
    });
  }

  [[nodiscard]] Tensors views(std::span<const Value> values) const {
    Tensors tensors;
    for (auto [buffer, layout] : values) {
      layout.offset += margin;
      tensors.push_back(detail::make_tensor(buffers.at(buffer).impl()->storage, layout));
    }
    return tensors;
  }

  std::map<std::size_t, Tensor> buffers;

 private:
  static constexpr std::int64_t margin = 64;
};

/// The kernels of many steps, built as one library.
class HostKernels {
 public:
  void add(const std::function<Tensors()>& program) {
    EveryRewrite compiled{[&](const Tensor&) { return program(); }};
    compiled(ag::zeros({1}));
    const detail::Trace& trace = compiled.rewritten();
    for (const detail::Trace::Step& step : trace.steps) {
      const auto* const fused = dynamic_cast<const detail::Fused*>(step.op.get());
      if (fused == nullptr) continue;
      FormulaSource source = detail::gpu::source_for(fused->formula());
      if (source.tiling.multipliers > 0) continue;
      add_text(source.formula, "rows, columns, ");
      if (source.tiling.leaves_parts()) add_text(source.conclusion, "");
      steps_.push_back({{.buffers = trace.buffers}, step, std::move(source)});
    }
  }

  void check() {
    const TemporaryFolder folder;
    std::ofstream{folder.path() / "kernels.cpp"} << "#include \"host_gpu.cuh\"\n" << text_;
    const std::string command = fmt::format(
        "cd '{0}' && c++ -std=c++20 -w -shared -fPIC -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error "
        "-I'{1}/device' -I'{1}/../../kernels/include' -I'{1}/../../kernels/src' kernels.cpp -o kernels.so",
        folder.path().string(), TESTS_SOURCE_DIR);
    REQUIRE(std::system(command.c_str()) == 0);  // NOLINT(*-command-processor)
    library_ = dlopen((folder.path() / "kernels.so").c_str(), RTLD_NOW);
    REQUIRE(library_ != nullptr);
    for (const Generated& each : steps_) compare(each);
  }

  [[nodiscard]] bool any(const std::function<bool(const detail::gpu::Tiling&)>& holds) const {
    return std::ranges::any_of(steps_, [&](const Generated& each) { return holds(each.source.tiling); });
  }

 private:
  struct Generated {
    detail::Trace trace;
    detail::Trace::Step step;
    FormulaSource source;
  };

  void add_text(const FormulaSource::Kernel& kernel, std::string_view sizes) {
    if (!names_.insert(kernel.name).second) return;
    text_ += kernel.text.substr(kernel.text.find("#define KERNEL "));
    text_ += fmt::format(R"(namespace in_{0} {{
extern "C" void launch_{0}(unsigned blocks, unsigned threads, Arrays* arrays, long rows, long columns, unsigned parts, Down* partials) {{
  host_gpu::launch(blocks, threads, [=] {{ {0}(*arrays, {1}parts, partials); }});
}}
}}
)",
                         kernel.name, sizes);
  }

  void run(const FormulaSource& source, const Tensors& arrays) const {
    const detail::gpu::Tiling& tiling = source.tiling;
    const auto parts = static_cast<unsigned>(tiling.parts(12));
    std::vector<double> partials(parts * tiling.results() * source.partial_bytes / sizeof(double), NAN);
    const auto launch = [&](const FormulaSource::Kernel& kernel, unsigned blocks, unsigned threads,
                            const Tensors& own) {
      std::vector<std::int64_t> words;
      for (const Tensor& array : own) words.push_back(std::bit_cast<std::int64_t>(detail::data_of(array)));
      words.insert(words.end(), kernel.numbers.begin(), kernel.numbers.end());
      words.push_back(0);
      using Launch = void(unsigned, unsigned, void*, long, long, unsigned, void*);
      reinterpret_cast<Launch*>(dlsym(library_, ("launch_" + kernel.name).c_str()))(
          blocks, threads, words.data(), tiling.rows, tiling.columns, parts, partials.data());
    };
    launch(source.formula, tiling.tiles() * parts, tiling.block(), arrays);
    if (!tiling.leaves_parts()) return;
    Tensors late;
    for (const std::size_t array : source.concluding_arrays) late.push_back(arrays[array]);
    launch(source.conclusion, kernels::ceil_div(tiling.results(), tiling.concluded()), detail::gpu::Tiling::usual_block,
           late);
  }

  void compare(const Generated& each) const {
    const auto& [trace, step, source] = each;
    const detail::Formula& formula = dynamic_cast<const detail::Fused&>(*step.op).formula();
    const std::int64_t points = source.tiling.strip > 0 ? 0 : formula.volume(formula.all());
    const Memory expected{trace, step, points};
    step.op->run(expected.views(step.inputs), expected.views(step.outputs));

    using Node = detail::Formula::Node;
    std::vector<Value> arrays = step.inputs;
    const auto reads = std::ranges::count(formula.nodes, Node::Kind::read, &Node::kind);
    arrays.resize(reads + (source.tiling.strip > 0 ? 2 : 0));
    arrays.insert(arrays.begin() + reads, step.outputs.begin(), step.outputs.end());
    const Memory actual{trace, step, points};
    run(source, actual.views(arrays));

    const auto has = [&](ag::DType dtype) { return std::ranges::count(formula.nodes, dtype, &Node::type) > 0; };
    const double tolerance = has(ag::bfloat16) ? 0x1p-6 : has(ag::float32) ? 1e-4 : 1e-10;
    const auto finite = [](const Tensor& x) { return where(x.isfinite(), x.to(ag::float64), -1); };
    INFO(step.op->name() << "\n" << source.formula.text);
    for (const auto& [number, buffer] : expected.buffers)
      CHECK(error_between(finite(actual.buffers.at(number)), finite(buffer)) <= tolerance);
  }

  std::set<std::string> names_;
  std::string text_;
  std::vector<Generated> steps_;
  void* library_ = nullptr;
};

}  // namespace

TEST_CASE("the kernels of blocks do on the host what their formulas say", "[generated]") {
  HostKernels kernels;
  for (const blocks::Case& each : blocks::cases()) {
    const auto add = [&](const Shape& shape, ag::DType dtype, ag::MemoryFormat format) {
      kernels.add(blocks::step_for(each.block, shape, {dtype}, format)());
    };
    if (each.takes_images) {
      add({3, 24, 14, 23}, ag::bfloat16, ag::MemoryFormat::channels_last);
      add({2, 8, 12, 44}, ag::float32, ag::MemoryFormat::contiguous);
    } else {
      add({41, 520}, ag::bfloat16, ag::MemoryFormat::contiguous);
      add({170, 54}, ag::float32, ag::MemoryFormat::contiguous);
    }
  }
  for (const std::int64_t count : {15, 8192})
    kernels.add([x = ag::randn({count}), total = ag::ones({})] { return Tensors{total.add_(x.sin().sum())}; });
  for (const blocks::Block& block : blocks::partly_read_masks())
    kernels.add(blocks::step_for(block, {4, 16}, {ag::float32}, ag::MemoryFormat::contiguous)());
  kernels.check();
  CHECK(kernels.any([](const auto& tiling) { return tiling.folds_along && tiling.folds_down; }));
  CHECK(kernels.any([](const auto& tiling) { return tiling.sheets > 1 && tiling.leaves_parts(); }));
  CHECK(kernels.any([](const auto& tiling) { return tiling.leaves_parts() && tiling.per_result > 1; }));
}

TEST_CASE("the kernels of large operands in different orders do on the host what their formulas say", "[generated]") {
  HostKernels kernels;
  for (const Shape& shape : {Shape{520, 512}, Shape{5501, 49}})
    kernels.add(blocks::step_for(blocks::mixed_orders, shape, {ag::bfloat16}, ag::MemoryFormat::contiguous)());
  kernels.check();
  CHECK(kernels.any([](const auto& tiling) { return tiling.across == 4 && tiling.columns >= 512; }));
  CHECK(kernels.any([](const auto& tiling) { return tiling.depth == 8; }));
}

TEST_CASE("the kernels of depthwise convolutions do on the host what their formulas say", "[generated]") {
  HostKernels kernels;
  for (const auto& [size, stride, dtype] :
       {std::tuple{3, 1, ag::bfloat16}, std::tuple{5, 2, ag::float32}, std::tuple{2, 3, ag::bfloat16}}) {
    const blocks::Block block = [size = size, stride = stride](const Tensor& x, const Tensors& p) {
      const Tensor filters = (p[0].view({-1, 1, 1, 1}) * ag::randn({1, 1, size, size})).to(x.dtype());
      const Tensor y = conv2d(silu(x), filters, {.stride = stride, .padding = size / 2, .groups = x.size(1)});
      return batch_norm(y, {}, {}, {p[0], p[1], true}).relu();
    };
    kernels.add(blocks::step_for(block, {3, 24, 13, 19}, {dtype}, ag::MemoryFormat::channels_last)());
  }
  kernels.check();
  CHECK(kernels.any([](const auto& tiling) { return tiling.strip > 0 && tiling.folds_down; }));
}

TEST_CASE("the kernels of random programs do on the host what their formulas say", "[generated]") {
  HostKernels kernels;
  for (const unsigned seed : blocks::seeds(12))
    kernels.add([=] { return blocks::random_program(seed, {seed % 2 == 0 ? ag::float64 : ag::float32}); });
  kernels.check();
}
