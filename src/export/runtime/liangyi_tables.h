/* Written by liangyi export: how generated code describes a kernel. Not for programs to use. */

#ifndef LIANGYI_TABLES_H
#define LIANGYI_TABLES_H

#include <stddef.h>

#include "liangyi_contract.h"
#include "liangyi_runtime.h"

#ifdef __cplusplus
#define LY_EXTERN extern "C"
extern "C" {
#else
#define LY_EXTERN extern
#endif

/* What the arguments of a call need of a variant. Each variant says which of these it allows. */
enum { LY_WIDE = 1, LY_STRIDED = 2, LY_OVERLAPPING = 4 };

struct ly_host {
  void (*report)(struct ly_host* host, int32_t message, const uint64_t* values);
};

typedef void ly_run(const uint64_t* slots, struct ly_host* host, int64_t begin, int64_t end);
typedef void ly_measure(const uint64_t* slots, struct ly_host* host, int64_t* out);

/* Memory that a task updates without atomics, so that each further thread needs a copy. */
typedef struct {
  int shared_slot;
  int private_slot;
  liangyi_type type;
  int combine; /* Such as LY_ADD. */
  uint64_t identity;
} ly_scatter;

typedef struct {
  ly_run* run;
  ly_measure* measure;
  int policy;            /* Such as LY_BALANCED. */
  int max_threads;       /* 0 for no limit. */
  int64_t cycles_a_unit; /* A lower bound, if `is_open_ended`. */
  bool is_open_ended;
  int scatter_count;
  const ly_scatter* scatters;
} ly_task;

/* Text, and then one value unless `type` is 0. */
typedef struct {
  const char* text;
  size_t length;
  int type;
  const char* format; /* For a double, a long long or an unsigned long long. */
} ly_piece;

/* The last piece of a failure that only draws a warning, once for each line. */
#define LY_NOTICE {"", 0, 0, NULL}

typedef struct {
  const char* failed_at; /* NULL for a print. */
  int piece_count;
  const ly_piece* pieces;
} ly_message;

typedef struct {
  int allows;
  int slot_count;
  int64_t scratch_bytes;
  int task_count;
  const ly_task* tasks;
  const ly_message* messages;
} ly_variant;

typedef struct {
  int64_t fixed;    /* The only extent allowed, or -1. */
  int equals_array; /* An earlier axis that must have the same extent, or -1. */
  int equals_axis;
} ly_extent;

/* Its slots are the address, the extents of `rank` axes, and the strides of all `axes`. */
typedef struct {
  const char* name;
  liangyi_type type;
  int rank;
  int axes;
  int packed_axes; /* So many last axes are row-major, unless a variant allows LY_STRIDED. */
  int slot;
  bool is_written;
  ly_extent extents[LIANGYI_MAX_AXES];
} ly_array;

/* `count` scalars, in slots from `slot`. A result's slots are those of the scratch buffer. */
typedef struct {
  const char* name;
  liangyi_type type;
  int count;
  int slot;
} ly_value;

typedef struct {
  int version; /* The first member in every version. */
  const char* name;
  const char* (*missing_feature)(void);
  bool flushes_denormals;
  int array_count;
  const ly_array* arrays;
  int value_count;
  const ly_value* values;
  int result_count;
  const ly_value* results;
  const ly_variant* variants; /* The fastest first. The last allows all that a call can need. */
} ly_kernel;

liangyi_status liangyi_call(liangyi_context* context, const ly_kernel* kernel,
                            const liangyi_array* arrays, const void* const* values,
                            void* const* results);

#ifdef __cplusplus
}
#endif

#endif
