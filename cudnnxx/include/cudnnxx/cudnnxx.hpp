#pragma once

/// \file
/// All of cudnnxx but fp8.hpp and untyped.hpp. Whatever is in a `detail` namespace or folder is not part of the API,
/// and can change in any release.

#include <cudnnxx/allocator.hpp>
#include <cudnnxx/attention/plan.hpp>
#include <cudnnxx/batch_norm/plan.hpp>
#include <cudnnxx/buffer.hpp>
#include <cudnnxx/classic/convolution.hpp>
#include <cudnnxx/convolution/plan.hpp>
#include <cudnnxx/convolution/transposed.hpp>
#include <cudnnxx/fused/batch_norm.hpp>
#include <cudnnxx/fused/convolution.hpp>
#include <cudnnxx/graph.hpp>
#include <cudnnxx/handle.hpp>
#include <cudnnxx/operations/activation.hpp>
#include <cudnnxx/operations/ctc_loss.hpp>
#include <cudnnxx/operations/dropout.hpp>
#include <cudnnxx/operations/elementwise.hpp>
#include <cudnnxx/operations/lrn.hpp>
#include <cudnnxx/operations/pooling.hpp>
#include <cudnnxx/operations/reduction.hpp>
#include <cudnnxx/operations/rnn.hpp>
#include <cudnnxx/operations/softmax.hpp>
#include <cudnnxx/operations/spatial_transformer.hpp>
#include <cudnnxx/operations/transform.hpp>
#include <cudnnxx/plan_cache.hpp>
#include <cudnnxx/result.hpp>
#include <cudnnxx/solvers.hpp>
#include <cudnnxx/version.hpp>
