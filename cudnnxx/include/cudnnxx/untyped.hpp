#pragma once

/// \file
/// Convolution, batch norm and graphs with their types, formats and ranks as run-time values, for frameworks. The plans
/// are those of the typed API. What would not compile there throws `InvalidArgument` here, before the GPU is touched.

#include <cudnnxx/allocator.hpp>
#include <cudnnxx/plan_cache.hpp>
#include <cudnnxx/result.hpp>
#include <cudnnxx/untyped/families.hpp>
#include <cudnnxx/untyped/graph.hpp>
