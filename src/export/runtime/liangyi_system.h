/* Written by liangyi export: the threads of POSIX or of Windows. Not for programs to use. */

#ifndef LIANGYI_SYSTEM_H
#define LIANGYI_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32

#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <process.h>
#include <windows.h>

typedef HANDLE ly_thread;
typedef SRWLOCK ly_mutex;
typedef CONDITION_VARIABLE ly_condition;
#define LY_THREAD_MAIN unsigned
#define LY_THREAD_END 0

static inline bool ly_start(ly_thread* thread, unsigned (*run)(void*), void* argument) {
  enum { STACK_BYTES = 8 << 20 };
  const uintptr_t started =
      _beginthreadex(NULL, STACK_BYTES, run, argument, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
  *thread = (HANDLE)started;
  return started != 0;
}

static inline void ly_join(ly_thread thread) {
  WaitForSingleObject(thread, INFINITE);
  CloseHandle(thread);
}

static inline void ly_open_mutex(ly_mutex* mutex) { InitializeSRWLock(mutex); }
static inline void ly_close_mutex(ly_mutex* mutex) { (void)mutex; }
static inline void ly_lock(ly_mutex* mutex) { AcquireSRWLockExclusive(mutex); }
static inline void ly_unlock(ly_mutex* mutex) { ReleaseSRWLockExclusive(mutex); }

static inline void ly_open_condition(ly_condition* c) { InitializeConditionVariable(c); }
static inline void ly_close_condition(ly_condition* c) { (void)c; }
static inline void ly_wake_all(ly_condition* c) { WakeAllConditionVariable(c); }
static inline void ly_wait(ly_condition* c, ly_mutex* mutex) {
  SleepConditionVariableSRW(c, mutex, INFINITE, 0);
}

/* A sleep would last for some 16 ms. */
static inline void ly_nap(void) { SwitchToThread(); }
static inline long ly_process(void) { return (long)GetCurrentProcessId(); }

static inline int64_t ly_nanoseconds(void) {
  LARGE_INTEGER now, each_second;
  QueryPerformanceCounter(&now);
  QueryPerformanceFrequency(&each_second);
  return (int64_t)((double)now.QuadPart * 1e9 / (double)each_second.QuadPart);
}

static inline int ly_usable_cpus(void) {
  DWORD_PTR allowed = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  return allowed != 0 ? __builtin_popcountll(allowed) : (int)GetActiveProcessorCount(0);
}

#else

#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

typedef pthread_t ly_thread;
typedef pthread_mutex_t ly_mutex;
typedef pthread_cond_t ly_condition;
#define LY_THREAD_MAIN void*
#define LY_THREAD_END NULL

/* macOS and musl would give it far less stack than a program's first thread has. */
static inline bool ly_start(ly_thread* thread, void* (*run)(void*), void* argument) {
  enum { STACK_BYTES = 8 << 20 };
  pthread_attr_t attributes;
  size_t bytes = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &bytes);
  if (bytes < STACK_BYTES) pthread_attr_setstacksize(&attributes, STACK_BYTES);
  const bool started = pthread_create(thread, &attributes, run, argument) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

static inline void ly_join(ly_thread thread) { pthread_join(thread, NULL); }

static inline void ly_open_mutex(ly_mutex* mutex) { pthread_mutex_init(mutex, NULL); }
static inline void ly_close_mutex(ly_mutex* mutex) { pthread_mutex_destroy(mutex); }
static inline void ly_lock(ly_mutex* mutex) { pthread_mutex_lock(mutex); }
static inline void ly_unlock(ly_mutex* mutex) { pthread_mutex_unlock(mutex); }

static inline void ly_open_condition(ly_condition* c) { pthread_cond_init(c, NULL); }
static inline void ly_close_condition(ly_condition* c) { pthread_cond_destroy(c); }
static inline void ly_wake_all(ly_condition* c) { pthread_cond_broadcast(c); }
static inline void ly_wait(ly_condition* c, ly_mutex* mutex) { pthread_cond_wait(c, mutex); }

static inline void ly_nap(void) {
  const struct timespec nap = {0, 50000};
  nanosleep(&nap, NULL);
}

static inline long ly_process(void) { return (long)getpid(); }

static inline int64_t ly_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int ly_usable_cpus(void) {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

#endif

#endif
