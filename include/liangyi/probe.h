/* The hardware probe, for C and C++ programs. Link with -lliangyi_probe. See docs/probe.md. */

#ifndef LIANGYI_PROBE_H
#define LIANGYI_PROBE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef _WIN32
#define LIANGYI_PROBE_API __declspec(dllexport)
#else
#define LIANGYI_PROBE_API __attribute__((visibility("default")))
#endif

/* The cases that a program has added, and the results of its last run. One thread at a time may
 * use it. Functions that return an int return 0 on success, and otherwise liangyi_probe_error says
 * why not. What they point to lives until the next run, or until the probe is destroyed. */
typedef struct liangyi_probe liangyi_probe;

typedef struct liangyi_probe_case {
  const char* name; /* Reported after the kind, as in "cpu/NAME". */
  const char* kind; /* "cpu", "device" or "transfer" */
  /* "GFLOP/s" or "GB/s" for a rate, or "ns", "us" or "ms" for the time of one piece of work. */
  const char* unit;
  double work; /* The operations, bytes or pieces of one repeat. */
  void* state; /* Passed to each function. */
  /* Not timed. Returns NULL, or the reason to skip the case. May be NULL. */
  const char* (*set_up)(void* state);
  /* Timed. Does the work so many times. */
  void (*run)(void* state, int64_t repeats);
  /* Not timed. Returns non-zero if the runs computed what they should. */
  int (*is_correct)(void* state);
  /* Not timed. Called unless set_up skipped the case. May be NULL. */
  void (*tear_down)(void* state);
} liangyi_probe_case;

typedef struct liangyi_probe_result {
  const char* name;
  const char* status; /* "ok", "skipped" or "failed" */
  const char* reason; /* Empty when ok. */
  const char* unit;
  double median;
  double mean;
  double standard_deviation;
  int is_noisy;
  size_t sample_count;
  const double* samples;
} liangyi_probe_result;

/* NULL when there is no memory. */
LIANGYI_PROBE_API liangyi_probe* liangyi_probe_create(void);
LIANGYI_PROBE_API void liangyi_probe_destroy(liangyi_probe* probe);
LIANGYI_PROBE_API const char* liangyi_probe_error(const liangyi_probe* probe);

/* Adds a case beside the built-in ones. The description and its strings are copied. */
LIANGYI_PROBE_API int liangyi_probe_register(liangyi_probe* probe, const liangyi_probe_case* added);

/* Runs the cases that `flags` select, and prints nothing. The flags are those of liangyi-probe,
 * without a program's name. A case that is skipped or fails is a result, and not an error. */
LIANGYI_PROBE_API int liangyi_probe_run(liangyi_probe* probe, int count, const char* const* flags);
LIANGYI_PROBE_API size_t liangyi_probe_result_count(const liangyi_probe* probe);
/* NULL past the last. */
LIANGYI_PROBE_API const liangyi_probe_result* liangyi_probe_result_at(const liangyi_probe* probe,
                                                                      size_t position);
/* What --json would write; empty before a run. */
LIANGYI_PROBE_API const char* liangyi_probe_json(const liangyi_probe* probe);

/* Behaves as liangyi-probe does, with the added cases, given the arguments of main. Returns the
 * exit status. */
LIANGYI_PROBE_API int liangyi_probe_main(liangyi_probe* probe, int argc, char** argv);

#ifdef __cplusplus
}
#endif

#endif
