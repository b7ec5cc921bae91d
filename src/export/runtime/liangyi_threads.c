/* Written by liangyi export: shares a task among threads, which spin briefly and then sleep.
 * With LIANGYI_NO_THREADS defined, the runtime needs nothing but standard C99. */

#if defined(__linux__) && !defined(_GNU_SOURCE)
#define _GNU_SOURCE
#endif

#include "liangyi_context.h"

#ifdef LIANGYI_NO_THREADS

team* liangyi_open_team(int threads) {
  (void)threads;
  return NULL;
}
void liangyi_close_team(team* t) { (void)t; }
void liangyi_lock_reports(team* t) { (void)t; }
void liangyi_unlock_reports(team* t) { (void)t; }
bool liangyi_share_task(liangyi_context* context, const ly_task* task, const int64_t* measured) {
  (void)context, (void)task, (void)measured;
  return false;
}

#else

#include <string.h>

#include "liangyi_system.h"

enum {
  MOST_THREADS = 1024,
  CYCLES_A_THREAD = 10000, /* The least work that pays for another thread. */
  CHUNKS_A_THREAD = 32,
  COPY_BUDGET = 512 << 20,
  SPIN_NANOSECONDS = 150000
};

/* An offer that is still open when the caller has finished is withdrawn, so that a worker that is
 * slow to wake delays nobody. */
enum { IDLE, OFFERED, WORKING, DISMISSED };

typedef struct {
  int state;
  int64_t next_chunk, end_chunk; /* Its own share, which others take over when theirs is done. */
  bool has_copies;
  buffer copies; /* Its own slots, and then a padded image of each scatter target. */
  struct team* team;
  ly_thread thread;
  char apart_in_the_cache[128];
} member;

struct team {
  int size;
  int started; /* The caller counts as one. */
  int sleepers;
  long process;
  ly_mutex sleep_lock, report_lock;
  ly_condition alarm;
  member* members;

  liangyi_context* context;
  const ly_task* task;
  const int64_t* measured;
  int threads;
  int64_t chunk;
};

#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_SEQ_CST)
#define STORE(x, value) __atomic_store_n(&(x), value, __ATOMIC_SEQ_CST)
#define ADD(x, value) __atomic_fetch_add(&(x), value, __ATOMIC_SEQ_CST)

static bool take_offer(member* m, int state) {
  int offered = OFFERED;
  return __atomic_compare_exchange_n(&m->state, &offered, state, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST);
}

static int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

static int64_t target_first(const int64_t* measured, int target) {
  return measured[LY_SCATTER_RANGES + 2 * target];
}

static int64_t target_bytes(const int64_t* measured, int target) {
  return most(measured[LY_SCATTER_RANGES + 2 * target + 1] - target_first(measured, target), 0);
}

/* Where a target's image starts in a member's copies. One past the last target gives their size. */
static int64_t image_offset(const team* t, int target) {
  int64_t offset = 8 * (int64_t)t->context->variant->slot_count + LY_BUFFER_PADDING;
  for (int k = 0; k < target; ++k) {
    offset += 8 * divide_up(target_bytes(t->measured, k), 8) + LY_BUFFER_PADDING;
  }
  return offset;
}

static const uint64_t* enter_copies(const team* t, member* m) {
  uint64_t* slots = (uint64_t*)m->copies.data;
  memcpy(slots, t->context->slots.data, 8 * (size_t)t->context->variant->slot_count);
  for (int k = 0; k < t->task->scatter_count; ++k) {
    const ly_scatter* scatter = &t->task->scatters[k];
    const uint64_t word = scatter->identity | (type_bytes[scatter->type] == 4) * scatter->identity
                                                  << 32;
    uint64_t* image = (uint64_t*)(m->copies.data + image_offset(t, k));
    const int64_t words = divide_up(target_bytes(t->measured, k), 8);
    for (int64_t i = 0; i < words; ++i) image[i] = word;
    slots[scatter->private_slot] = (uintptr_t)image - (uint64_t)target_first(t->measured, k);
  }
  m->has_copies = true;
  return slots;
}

/* An element that still holds the identity is left alone: it may belong to another array. */
#define MERGE(Type, Word, result)                               \
  for (int64_t i = 0; i < bytes / (int64_t)sizeof(Type); ++i) { \
    Word bits;                                                  \
    Type a, b;                                                  \
    memcpy(&bits, image + i * sizeof bits, sizeof bits);        \
    if (bits == (Word)scatter->identity) continue;              \
    memcpy(&a, shared + i * sizeof a, sizeof a);                \
    memcpy(&b, &bits, sizeof b);                                \
    a = (result);                                               \
    memcpy(shared + i * sizeof a, &a, sizeof a);                \
  }                                                             \
  return

#define MERGE_FLOATS(Type, Word)                                 \
  switch (scatter->combine) {                                    \
    case LY_ADD: MERGE(Type, Word, a + b);                       \
    case LY_MUL: MERGE(Type, Word, a * b);                       \
    case LY_MIN: MERGE(Type, Word, b < a || a != a ? b : a);     \
    case LY_MAX: MERGE(Type, Word, b > a || a != a ? b : a);     \
    case LY_MINIMUM: MERGE(Type, Word, b < a || b != b ? b : a); \
    default: MERGE(Type, Word, b > a || b != b ? b : a);         \
  }

#define MERGE_INTEGERS(Type, Word)                 \
  switch (scatter->combine) {                      \
    case LY_ADD: MERGE(Word, Word, a + b);         \
    case LY_MUL: MERGE(Word, Word, a * b);         \
    case LY_MIN: MERGE(Type, Word, b < a ? b : a); \
    case LY_MAX: MERGE(Type, Word, b > a ? b : a); \
    case LY_AND: MERGE(Word, Word, a & b);         \
    case LY_OR: MERGE(Word, Word, a | b);          \
    default: MERGE(Word, Word, a ^ b);             \
  }

/* A task that scatters into narrower types is exported with one thread. */
static void merge(const ly_scatter* scatter, char* shared, const char* image, int64_t bytes) {
  switch (scatter->type) {
    case LIANGYI_F32: MERGE_FLOATS(float, uint32_t)
    case LIANGYI_F64: MERGE_FLOATS(double, uint64_t)
    case LIANGYI_I32: MERGE_INTEGERS(int32_t, uint32_t)
    case LIANGYI_I64: MERGE_INTEGERS(int64_t, uint64_t)
    case LIANGYI_U32: MERGE_INTEGERS(uint32_t, uint32_t)
    default: MERGE_INTEGERS(uint64_t, uint64_t)
  }
}

static void merge_copies(const team* t, const member* m) {
  const uint64_t* slots = (const uint64_t*)t->context->slots.data;
  for (int k = 0; k < t->task->scatter_count; ++k) {
    const ly_scatter* scatter = &t->task->scatters[k];
    const uint64_t shared = slots[scatter->shared_slot] + (uint64_t)target_first(t->measured, k);
    merge(scatter, (char*)(uintptr_t)shared, m->copies.data + image_offset(t, k),
          target_bytes(t->measured, k));
  }
}

static void take_chunks(team* t, int own) {
  const bool needs_copies = own != 0 && t->task->scatter_count > 0;
  const uint64_t* slots = needs_copies ? NULL : (const uint64_t*)t->context->slots.data;
  for (int k = 0; k < t->threads; ++k) {
    member* from = &t->members[(own + k) % t->threads];
    for (int64_t chunk; (chunk = ADD(from->next_chunk, 1)) < from->end_chunk;) {
      if (slots == NULL) slots = enter_copies(t, &t->members[own]);
      const int64_t begin = chunk * t->chunk;
      t->task->run(slots, &t->context->host, begin, least(begin + t->chunk, t->measured[LY_UNITS]));
    }
  }
}

static void await_offer(member* m) {
  team* t = m->team;
  const int64_t start = ly_nanoseconds();
  while (ly_nanoseconds() - start < SPIN_NANOSECONDS) {
    if (LOAD(m->state) != IDLE) return;
  }
  ly_lock(&t->sleep_lock);
  ADD(t->sleepers, 1);
  while (LOAD(m->state) == IDLE) ly_wait(&t->alarm, &t->sleep_lock);
  ADD(t->sleepers, -1);
  ly_unlock(&t->sleep_lock);
}

static LY_THREAD_MAIN serve(void* argument) {
  member* m = (member*)argument;
  for (await_offer(m); LOAD(m->state) != DISMISSED; await_offer(m)) {
    if (!take_offer(m, WORKING)) continue;
    swap_float_mode(float_mode(m->team->context->kernel->flushes_denormals));
    take_chunks(m->team, (int)(m - m->team->members));
    STORE(m->state, IDLE);
  }
  return LY_THREAD_END;
}

static void tell_workers(team* t, int threads, int state) {
  for (int k = 1; k < threads; ++k) STORE(t->members[k].state, state);
  if (LOAD(t->sleepers) == 0) return;
  ly_lock(&t->sleep_lock);
  ly_wake_all(&t->alarm);
  ly_unlock(&t->sleep_lock);
}

static void await_worker(member* m) {
  if (take_offer(m, IDLE)) return;
  const int64_t start = ly_nanoseconds();
  while (LOAD(m->state) != IDLE) {
    if (ly_nanoseconds() - start > 10 * SPIN_NANOSECONDS) ly_nap();
  }
}

static int threads_worth_using(const team* t) {
  const ly_task* task = t->task;
  const int64_t* measured = t->measured;
  const bool is_short = measured[LY_ITERATIONS] <= LY_ORDERED_ITERATIONS;
  if (measured[LY_ONE_THREAD] != 0 || (task->policy != LY_BALANCED && is_short)) return 1;
  int64_t limit = least(t->size, measured[LY_UNITS]);
  if (task->max_threads > 0) limit = least(limit, task->max_threads);

  const double cycles = (double)measured[LY_UNITS] * (double)task->cycles_a_unit;
  const int64_t copy_bytes = task->scatter_count > 0 ? image_offset(t, task->scatter_count) : 0;
  if (task->is_open_ended && copy_bytes == 0) return (int)limit;
  /* One more thread saves cycles / n - cycles / (n + 1), and has a copy to fill and to merge. */
  int64_t n = 1;
  while (n < limit && cycles >= (double)((n + 1) * CYCLES_A_THREAD) &&
         cycles / (double)(n * (n + 1)) > (double)copy_bytes / 2 && n * copy_bytes <= COPY_BUDGET) {
    ++n;
  }
  return (int)n;
}

/* Gives how many of `wanted` threads could be started and given memory. */
static int enlist(team* t, int wanted) {
  const size_t bytes = (size_t)image_offset(t, t->task->scatter_count);
  for (int k = 1; k < wanted; ++k) {
    member* m = &t->members[k];
    m->has_copies = false;
    if (t->task->scatter_count > 0 && !reserve(&m->copies, bytes)) return k;
    if (k < t->started) continue;
    if (!ly_start(&m->thread, serve, m)) return k;
    ++t->started;
  }
  return wanted;
}

bool liangyi_share_task(liangyi_context* context, const ly_task* task, const int64_t* measured) {
  team* t = context->team;
  if (t == NULL) return false;
  t->context = context;
  t->task = task;
  t->measured = measured;
  const int wanted = threads_worth_using(t);
  if (wanted == 1 || t->process != ly_process()) return false; /* A forked child has no workers. */
  const int threads = t->threads = enlist(t, wanted);

  const int64_t units = measured[LY_UNITS];
  const int64_t ordered_units =
      divide_up(LY_ORDERED_ITERATIONS, most(measured[LY_ITERATIONS] / units, 1));
  t->chunk = task->policy == LY_BLOCKS ? most(divide_up(units, threads), ordered_units)
                                         : divide_up(units, threads * CHUNKS_A_THREAD);
  const int64_t chunks = divide_up(units, t->chunk);
  for (int k = 0; k < threads; ++k) {
    t->members[k].next_chunk = chunks * k / threads;
    t->members[k].end_chunk = chunks * (k + 1) / threads;
  }
  tell_workers(t, threads, OFFERED);
  take_chunks(t, 0);
  for (int k = 1; k < threads; ++k) await_worker(&t->members[k]);
  for (int k = 1; k < threads; ++k) {
    if (t->members[k].has_copies) merge_copies(t, &t->members[k]);
  }
  return true;
}

team* liangyi_open_team(int threads) {
  const int size = (int)least(threads > 0 ? threads : ly_usable_cpus(), MOST_THREADS);
  team* t = size > 1 ? (team*)calloc(1, sizeof *t + (size_t)size * sizeof(member)) : NULL;
  if (t == NULL) return NULL;
  t->size = size;
  t->started = 1;
  t->process = ly_process();
  t->members = (member*)(t + 1);
  for (int k = 0; k < size; ++k) t->members[k].team = t;
  ly_open_mutex(&t->sleep_lock);
  ly_open_mutex(&t->report_lock);
  ly_open_condition(&t->alarm);
  return t;
}

void liangyi_close_team(team* t) {
  if (t == NULL) return;
  if (t->process == ly_process()) {
    tell_workers(t, t->started, DISMISSED);
    for (int k = 1; k < t->started; ++k) ly_join(t->members[k].thread);
    ly_close_mutex(&t->sleep_lock);
    ly_close_mutex(&t->report_lock);
    ly_close_condition(&t->alarm);
  }
  for (int k = 0; k < t->size; ++k) free(t->members[k].copies.data);
  free(t);
}

void liangyi_lock_reports(team* t) {
  if (t != NULL) ly_lock(&t->report_lock);
}

void liangyi_unlock_reports(team* t) {
  if (t != NULL) ly_unlock(&t->report_lock);
}

#endif
