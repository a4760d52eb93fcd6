#include "on_host.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "generator/prelude.hpp"

namespace testing {

namespace {

namespace generator = cudnnxx::detail::generator;

constexpr std::string_view cuda = R"(
#include <math.h>
#define __global__
#define __builtin_assume_aligned(pointer, alignment) pointer
#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#define __longlong_as_double(x) __builtin_bit_cast(double, x)
struct Position { unsigned x; } blockIdx, blockDim, threadIdx;
float rsqrtf(float x) { return 1 / sqrtf(x); }
float from_half(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
unsigned short to_half(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }
unsigned block_size() { return 1; }
void wait_for_block() {}
)";

std::string name_of(std::size_t schedule, std::string_view kernel) { return fmt::format("{}_{}", kernel, schedule); }

}  // namespace

HostKernels::HostKernels(std::vector<generator::Schedule> schedules) : schedules_{std::move(schedules)} {
  const std::string file = std::filesystem::temp_directory_path() / fmt::format("cudnnxx-kernels-{}.so", getpid());
  std::string source{cuda};
  for (std::size_t i = 0; i < schedules_.size(); ++i) {
    for (const auto& step : schedules_[i].steps) {
      source += fmt::format("#undef {0}\n#define {0} {1}\n", step.kernel, name_of(i, step.kernel));
    }
    source += fmt::format("namespace schedule{} {{\n{}}}\n", i, schedules_[i].source);
  }
  std::FILE* compiler =
      popen(fmt::format("c++ -std=c++20 -w -shared -fPIC -x c++ - -o '{}'", file).c_str(), "w");  // NOLINT
  std::fputs(source.c_str(), compiler);
  if (pclose(compiler) != 0) throw std::runtime_error{"the generated kernels do not compile on the host"};
  library_.reset(dlopen(file.c_str(), RTLD_NOW), dlclose);
  std::filesystem::remove(file);
}

void HostKernels::run(std::size_t schedule, const std::vector<cudnnxx::detail::Slot>& slots,
                      cudnnxx::detail::Pointers operands, void* workspace) const {
  generator::Arguments arguments{.temporaries = workspace};
  for (std::size_t i = 0; i < slots.size(); ++i) {
    arguments.cells[i].pointer = operands[i];
    if (slots[i].use == cudnnxx::detail::Use::host_scalar)
      arguments.cells[i].number = *static_cast<float*>(operands[i]);
  }
  auto& thread = *static_cast<unsigned*>(dlsym(library_.get(), "threadIdx"));
  for (const auto& step : schedules_[schedule].steps) {
    // A kernel's own argument is the start of this one.
    const auto kernel =
        reinterpret_cast<void (*)(generator::Arguments)>(dlsym(library_.get(), name_of(schedule, step.kernel).c_str()));
    // Backwards and with some to spare, as a GPU might.
    for (thread = step.threads + 3; thread-- > 0;) kernel(arguments);
  }
}

}  // namespace testing
