#pragma once

#include <optional>
#include <string>
#include <vector>

#include <cudnnxx/policy.hpp>

#include "gpu.hpp"
#include "layers.hpp"
#include "report.hpp"

namespace bench {

/// What the command line chose. A layer's own type and format come before it, and a suite's defaults after.
struct Context {
  Report& report;
  /// Null if there is none; only the suites that need none are called then.
  const Gpu* gpu;
  cx::PlanCache* cache;
  std::vector<Layer> layers;
  std::optional<Precision> precision;
  std::optional<bool> channels_last;
  std::optional<std::size_t> workspace_limit;
  cx::MicroBatch slices;
  std::string pictures;
  std::optional<int> workers;
};

void conv(const Context& context);
void microbatch(const Context& context);
void tradeoff(const Context& context);
void numerics(const Context& context);
void batchnorm(const Context& context);
void attention(const Context& context);
void overhead(const Context& context);

// These are built only with autograd.
void engine_kernels(const Context& context);
void fusion(const Context& context);
void loader(const Context& context);

}  // namespace bench
