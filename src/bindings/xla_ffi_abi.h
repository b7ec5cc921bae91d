#pragma once

// The part of XLA's foreign function interface that a handler needs, so that building takes no JAX.
// Each structure only ever grows at its end.

#include <cstddef>
#include <cstdint>

namespace ly::bindings::xla {

struct Extension {
  static constexpr int kMetadata = 1;

  std::size_t size;
  int type;
  Extension* next;
};

struct Header {
  std::size_t size;
  Extension* extensions;
};

struct Version {
  Header header;
  int major;
  int minor;
};

struct Metadata {
  std::size_t size;
  Version version;
  std::uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

struct ErrorDescription {
  static constexpr int kUnknown = 2;

  Header header;
  const char* message;
  int code;
};

struct Api {
  Header header;
  Version version;
  const void* internal;
  void* (*create_error)(ErrorDescription*);
};

/// Row-major.
struct Buffer {
  Header header;
  int element;
  std::byte* data;
  std::int64_t rank;
  const std::int64_t* extents;
};

struct Buffers {
  Header header;
  std::int64_t count;
  const int* kinds;
  const Buffer* const* buffers;
};

struct ScalarAttribute {
  int element;
  const void* value;
};

struct Attributes {
  Header header;
  std::int64_t count;
  const int* kinds;
  const void* names;
  const void* const* values;
};

struct CallFrame {
  Header header;
  const Api* api;
  void* context;
  int stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

}  // namespace ly::bindings::xla
