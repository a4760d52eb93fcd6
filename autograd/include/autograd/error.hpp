#pragma once

#include <stdexcept>

namespace autograd {

/// The base of everything that autograd throws. The message begins with the name of the operation.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A shape, type, device, index or option that the operation cannot take.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// An allocation failed even after the cache was freed. The process can go on.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A file could not be read or written, or is not what it should be.
class FileError : public Error {
 public:
  using Error::Error;
};

}  // namespace autograd
