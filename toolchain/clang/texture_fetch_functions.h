// Clang 19 includes this header whenever it parses CUDA, and CUDA 13 has dropped it. Only the linter sees this one.
