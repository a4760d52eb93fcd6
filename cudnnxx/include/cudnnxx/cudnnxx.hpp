#pragma once

// All of cudnnxx.

#include <cudnnxx/attention/plan.hpp>
#include <cudnnxx/batch_norm/plan.hpp>
#include <cudnnxx/buffer.hpp>
#include <cudnnxx/classic/convolution.hpp>
#include <cudnnxx/convolution/plan.hpp>
#include <cudnnxx/fused/batch_norm.hpp>
#include <cudnnxx/fused/convolution.hpp>
#include <cudnnxx/graph.hpp>
#include <cudnnxx/handle.hpp>
#include <cudnnxx/plan_cache.hpp>
#include <cudnnxx/solvers.hpp>
#include <cudnnxx/version.hpp>
