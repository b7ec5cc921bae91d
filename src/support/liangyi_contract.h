/* Written by liangyi export: the numbers that generated code and a runtime agree on. Not for
 * programs to use. Liangyi's own runtime includes this file too, and kernel_abi.h explains them.
 * Exported code holds these numbers, so a change needs a new LIANGYI_INTERFACE_VERSION. */

#ifndef LIANGYI_CONTRACT_H
#define LIANGYI_CONTRACT_H

#include <stdint.h>

/* A launch passes one array of 8-byte slots. These come first. */
enum { LY_SCRATCH_SLOT, LY_SEED_SLOT, LY_FIRST_FREE_SLOT };

/* What a task's measure function writes. The range of each scatter target follows, in bytes. */
enum { LY_UNITS, LY_ITERATIONS, LY_ONE_THREAD, LY_SCATTER_RANGES };

/* How a task may be shared among threads. */
enum { LY_SERIAL, LY_BALANCED, LY_ORDERED_WHEN_SHORT, LY_BLOCKS };

/* How two values of a reduction are combined. */
enum { LY_ADD = 1, LY_MUL, LY_MIN, LY_MAX, LY_AND, LY_OR, LY_XOR, LY_MINIMUM, LY_MAXIMUM };

enum {
  LY_ORDERED_ITERATIONS = 512, /* A loop no longer than this runs in order, if order can matter. */
  LY_BUFFER_PADDING = 4096,    /* The bytes that vector code may read past a padded buffer. */
  LY_WIDE_OFFSET = 1 << 30     /* Offsets of so many elements need 64 bits. */
};

/* The finaliser of SplitMix64. */
static inline uint64_t ly_mix(uint64_t x) {
  x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
  return x ^ x >> 31;
}

/* What LY_SEED_SLOT holds. Launches count from 1. */
static inline uint64_t ly_launch_seed(uint64_t seed, uint64_t launch) {
  return ly_mix(ly_mix(seed) + launch * UINT64_C(0x9e3779b97f4a7c15));
}

#endif
