/* Written by liangyi export: what a program needs in order to call exported kernels. */

#ifndef LIANGYI_RUNTIME_H
#define LIANGYI_RUNTIME_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes whenever kernels and a runtime of different exports could no longer work together. */
#define LIANGYI_INTERFACE_VERSION 1
#define LIANGYI_MAX_AXES 8

typedef enum liangyi_status {
  LIANGYI_OK = 0,
  /* After these the kernel has not run. */
  LIANGYI_WRONG_TYPE = 1,
  LIANGYI_WRONG_SHAPE = 2,
  LIANGYI_BAD_POINTER = 3, /* Null or unaligned, or an output that is broadcast. */
  LIANGYI_WRONG_VERSION = 4,
  LIANGYI_WRONG_CPU = 5,
  LIANGYI_OUT_OF_MEMORY = 6,
  /* An assertion or a test of bounds failed, and the outputs are partly written. */
  LIANGYI_KERNEL_FAILED = 7
} liangyi_status;

typedef enum liangyi_type {
  LIANGYI_U1 = 1, /* A byte that is 0 or 1. */
  LIANGYI_I8,
  LIANGYI_I16,
  LIANGYI_I32,
  LIANGYI_I64,
  LIANGYI_U8,
  LIANGYI_U16,
  LIANGYI_U32,
  LIANGYI_U64,
  LIANGYI_F16,
  LIANGYI_F32,
  LIANGYI_F64
} liangyi_type;

/* Describes the caller's memory. The entries of a vector or a matrix are the last axes. */
typedef struct liangyi_array {
  void* data;
  int32_t type; /* A liangyi_type. */
  int32_t ndim;
  int64_t shape[LIANGYI_MAX_AXES];
  int64_t strides[LIANGYI_MAX_AXES]; /* In scalars. */
} liangyi_array;

/* Arrays in row-major order with no gaps. */
liangyi_array liangyi_packed(const void* data, liangyi_type type, int ndim, const int64_t* shape);
liangyi_array liangyi_1d(const void* data, liangyi_type type, int64_t n);
liangyi_array liangyi_2d(const void* data, liangyi_type type, int64_t n, int64_t m);
liangyi_array liangyi_3d(const void* data, liangyi_type type, int64_t n, int64_t m, int64_t k);

/* Threads, random numbers and the last message. One thread at a time may use a context. */
typedef struct liangyi_context liangyi_context;

/* With 0 threads it takes one for each CPU that it may use. Gives NULL when memory runs out. */
liangyi_context* liangyi_open(int threads);
void liangyi_close(liangyi_context* context);

/* Why the last call failed, or "" if it did not. It lasts until the next call. */
const char* liangyi_message(const liangyi_context* context);

/* Starts the random numbers that ti.init(random_seed=seed) would. The first seed is 0. */
void liangyi_seed(liangyi_context* context, uint64_t seed);

/* LIANGYI_INTERFACE_VERSION as it was when the runtime was compiled. */
int liangyi_interface_version(void);

#ifdef __cplusplus
}
#endif

#endif
