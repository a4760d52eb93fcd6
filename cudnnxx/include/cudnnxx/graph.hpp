#pragma once

/// \file
/// The graph builder and all of its operations.

#include <cudnnxx/graph/batch_norm.hpp>
#include <cudnnxx/graph/builder.hpp>
#include <cudnnxx/graph/norm.hpp>
#include <cudnnxx/graph/pointwise.hpp>
#include <cudnnxx/graph/products.hpp>
#include <cudnnxx/graph/random.hpp>
#include <cudnnxx/graph/reduction.hpp>
#include <cudnnxx/graph/resample.hpp>
#include <cudnnxx/graph/shape.hpp>
