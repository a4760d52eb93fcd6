// What the blocks about cudnnxx may use without declaring it.
#pragma once

#include <cudnn.h>

#include <cudnnxx/cudnnxx.hpp>
#include <cudnnxx/untyped.hpp>

#include "context.hpp"

namespace cx = cudnnxx;

namespace cudnnxx_context {
extern cx::Stream stream;
extern cx::Handle handle;
extern cx::Workspace workspace;
extern cx::DeviceBuffer<cx::half> x, w, y, dx, dw, dy;
}  // namespace cudnnxx_context

using namespace cudnnxx_context;
