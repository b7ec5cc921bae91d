/* Written by liangyi export: what the parts of the runtime share. Not for programs to use. */

#ifndef LIANGYI_CONTEXT_H
#define LIANGYI_CONTEXT_H

#include <stdlib.h>

#include "liangyi_tables.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  char* data;
  size_t bytes;
} buffer;

typedef struct team team;

struct liangyi_context {
  struct ly_host host; /* First, so that a report finds its context. */
  struct team* team;   /* NULL with one thread. */
  uint64_t seed;
  uint64_t launches;
  buffer slots, scratch, measured;
  const ly_kernel* kernel;
  const ly_variant* variant;
  bool has_failed;
  char message[1024];
  const char* noticed[64]; /* The latest lines that have drawn a warning. */
  size_t notice_count;
};

static const int type_bytes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8};

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

/* Forgets what the buffer held. */
static inline bool reserve(buffer* room, size_t bytes) {
  if (bytes <= room->bytes && room->data != NULL) return true;
  free(room->data);
  room->data = (char*)malloc(bytes + 1);
  room->bytes = room->data != NULL ? bytes : 0;
  return room->data != NULL;
}

/* The mode rounds to nearest, traps nothing, and may count denormals as zero. */
#if defined(__GNUC__) && defined(__x86_64__)
static inline uint64_t swap_float_mode(uint64_t mode) {
  const uint64_t before = __builtin_ia32_stmxcsr();
  if ((before ^ mode) & 0xFFC0) __builtin_ia32_ldmxcsr((unsigned)mode);
  return before;
}
static inline uint64_t float_mode(bool flushes) { return flushes ? 0x9FC0 : 0x1F80; }
#elif defined(__GNUC__) && defined(__aarch64__)
static inline uint64_t swap_float_mode(uint64_t mode) {
  uint64_t before;
  __asm__ volatile("mrs %0, fpcr" : "=r"(before));
  if (before != mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode));
  return before;
}
static inline uint64_t float_mode(bool flushes) { return flushes ? UINT64_C(1) << 24 : 0; }
#else
static inline uint64_t swap_float_mode(uint64_t mode) { return mode; }
static inline uint64_t float_mode(bool flushes) { return flushes; }
#endif

/* Gives NULL where one thread will do, or must. The other functions accept that. */
team* liangyi_open_team(int threads);
void liangyi_close_team(team* t);
void liangyi_lock_reports(team* t);
void liangyi_unlock_reports(team* t);
/* Runs a task on several threads. Returns false, having done nothing, if one is best. */
bool liangyi_share_task(liangyi_context* context, const ly_task* task, const int64_t* measured);

#ifdef __cplusplus
}
#endif

#endif
