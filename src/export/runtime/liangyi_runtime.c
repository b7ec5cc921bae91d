/* Written by liangyi export: checks a kernel's arguments, chooses its variant and runs it. */

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "liangyi_context.h"

static const char* const type_names[] = {"?",   "u1",  "i8",  "i16", "i32", "i64", "u8",
                                         "u16", "u32", "u64", "f16", "f32", "f64"};

/* ---- Messages ---- */

/* Adds to the context's message, or prints if there is no context. */
static void say(liangyi_context* context, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (context == NULL) {
    vprintf(format, arguments);
  } else {
    const size_t used = strlen(context->message);
    vsnprintf(context->message + used, sizeof context->message - used, format, arguments);
  }
  va_end(arguments);
}

static double real_value(int type, uint64_t bits) {
  union {
    uint32_t bits;
    float value;
  } single = {(uint32_t)bits};
  union {
    uint64_t bits;
    double value;
  } wide = {bits};
  if (type != LIANGYI_F16) return type == LIANGYI_F32 ? single.value : wide.value;
  const int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
  const double finite =
      exponent == 0 ? ldexp(fraction, -24) : ldexp(1024 + fraction, exponent - 25);
  const double magnitude = exponent < 31 ? finite : fraction != 0 ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}

static void say_value(liangyi_context* context, const ly_piece* piece, uint64_t bits) {
  const uint64_t sign = UINT64_C(1) << (8 * type_bytes[piece->type] - 1);
  if (piece->type >= LIANGYI_F16) {
    say(context, piece->format, real_value(piece->type, bits));
  } else if (piece->type >= LIANGYI_I8 && piece->type <= LIANGYI_I64) {
    say(context, piece->format, (long long)((bits ^ sign) - sign));
  } else {
    say(context, piece->format, (unsigned long long)bits);
  }
}

static void say_pieces(liangyi_context* to, const ly_message* message, const uint64_t* values) {
  for (const ly_piece* p = message->pieces; p < message->pieces + message->piece_count; ++p) {
    if (to != NULL) {
      say(to, "%s", p->text);
    } else {
      fwrite(p->text, 1, p->length, stdout);
    }
    if (p->type != 0) say_value(to, p, *values++);
  }
}

static void give_notice(liangyi_context* context, const ly_message* notice, const uint64_t* values) {
  const size_t room = sizeof context->noticed / sizeof *context->noticed;
  for (size_t k = 0; k < room && k < context->notice_count; ++k) {
    if (strcmp(context->noticed[k], notice->failed_at) == 0) return;
  }
  context->noticed[context->notice_count++ % room] = notice->failed_at;
  char* const end = context->message + strlen(context->message); /* Borrowed for the text. */
  say_pieces(context, notice, values);
  fprintf(stderr, "%s: warning: %s (in kernel '%s')\n", notice->failed_at, end,
          context->kernel->name);
  *end = '\0';
}

static void report(struct ly_host* host, int32_t number, const uint64_t* values) {
  liangyi_context* context = (liangyi_context*)host;
  const ly_message* message = &context->variant->messages[number];
  const uint64_t mode = swap_float_mode(float_mode(false));
  liangyi_lock_reports(context->team);
  if (message->failed_at == NULL) {
    say_pieces(NULL, message, values);
  } else if (message->piece_count > 0 && message->pieces[message->piece_count - 1].format == NULL) {
    give_notice(context, message, values);
  } else if (!context->has_failed) {
    say(context, "%s: %s: ", context->kernel->name, message->failed_at);
    say_pieces(context, message, values);
    context->has_failed = true;
  }
  liangyi_unlock_reports(context->team);
  swap_float_mode(mode);
}

#define REFUSE(status, ...) \
  return say(context, "%s: ", context->kernel->name), say(context, __VA_ARGS__), status

/* ---- Arguments ---- */

static bool is_empty(const liangyi_array* array) {
  for (int axis = 0; axis < array->ndim; ++axis) {
    if (array->shape[axis] == 0) return true;
  }
  return false;
}

static int64_t stride_of(const liangyi_array* array, int axis) {
  return array->shape[axis] > 1 ? array->strides[axis] : 0;
}

static liangyi_status check_array(liangyi_context* context, const liangyi_array* arrays, int k) {
  const ly_array* wanted = &context->kernel->arrays[k];
  const liangyi_array* got = &arrays[k];
  const char* name = wanted->name;
  if (got->type != (int32_t)wanted->type) {
    const bool is_known = got->type >= LIANGYI_U1 && got->type <= LIANGYI_F64;
    REFUSE(LIANGYI_WRONG_TYPE, "'%s' must hold %s, but holds %s", name, type_names[wanted->type],
           is_known ? type_names[got->type] : "an unknown type");
  }
  if (got->ndim != wanted->axes) {
    REFUSE(LIANGYI_WRONG_SHAPE, "'%s' must have ndim %d, but has %d", name, wanted->axes,
           (int)got->ndim);
  }
  for (int axis = 0; axis < got->ndim; ++axis) {
    const ly_extent* rule = &wanted->extents[axis];
    const long long extent = got->shape[axis];
    if (rule->fixed >= 0 && extent != rule->fixed) {
      REFUSE(LIANGYI_WRONG_SHAPE, "axis %d of '%s' must have the extent %lld, but has %lld", axis,
             name, (long long)rule->fixed, extent);
    }
    if (extent < 0 || extent > INT32_MAX) {
      REFUSE(LIANGYI_WRONG_SHAPE, "axis %d of '%s' has the extent %lld, outside 0 to 2^31 - 1",
             axis, name, extent);
    }
    if (rule->equals_array >= 0 && extent != arrays[rule->equals_array].shape[rule->equals_axis]) {
      REFUSE(LIANGYI_WRONG_SHAPE,
             "axis %d of '%s' has the extent %lld, but axis %d of '%s' has %lld", axis, name,
             extent, rule->equals_axis, context->kernel->arrays[rule->equals_array].name,
             (long long)arrays[rule->equals_array].shape[rule->equals_axis]);
    }
  }
  if (is_empty(got)) return LIANGYI_OK;
  if (got->data == NULL) REFUSE(LIANGYI_BAD_POINTER, "the data of '%s' is NULL", name);
  if ((uintptr_t)got->data % (uintptr_t)type_bytes[got->type] != 0) {
    REFUSE(LIANGYI_BAD_POINTER, "the data of '%s' is not aligned to %d bytes", name,
           type_bytes[got->type]);
  }
  for (int axis = 0; wanted->is_written && axis < got->ndim; ++axis) {
    if (got->shape[axis] > 1 && got->strides[axis] == 0) {
      REFUSE(LIANGYI_BAD_POINTER, "'%s' is written, but its axis %d has the stride 0", name, axis);
    }
  }
  return LIANGYI_OK;
}

typedef struct {
  uintptr_t begin, end;
} span;

static span span_of(const liangyi_array* array) {
  const int unit = type_bytes[array->type];
  span bytes = {(uintptr_t)array->data, (uintptr_t)array->data + (uintptr_t)unit};
  for (int axis = 0; axis < array->ndim; ++axis) {
    const int64_t stride = stride_of(array, axis);
    *(stride < 0 ? &bytes.begin : &bytes.end) +=
        (uintptr_t)((array->shape[axis] - 1) * stride * unit);
  }
  return bytes;
}

/* Elements are distinct if each axis steps past all that the finer axes reach. */
static bool may_overlap_itself(const liangyi_array* array) {
  for (int axis = 0; axis < array->ndim; ++axis) {
    const long long step = llabs(stride_of(array, axis));
    long long reach = 0;
    for (int other = 0; other < array->ndim; ++other) {
      const long long finer = llabs(stride_of(array, other));
      if (other != axis && finer <= step) reach += (array->shape[other] - 1) * finer;
    }
    if (array->shape[axis] > 1 && step <= reach) return true;
  }
  return false;
}

static int needs_of(const ly_kernel* kernel, const liangyi_array* arrays, int k) {
  const ly_array* parameter = &kernel->arrays[k];
  const liangyi_array* array = &arrays[k];
  if (is_empty(array)) return 0;
  const span own = span_of(array);
  const uintptr_t elements = (own.end - own.begin) / (uintptr_t)type_bytes[array->type];
  int needs = elements >= LY_WIDE_OFFSET ? LY_WIDE : 0;
  int64_t packed = 1;
  for (int axis = array->ndim - 1; axis >= array->ndim - parameter->packed_axes; --axis) {
    if (array->shape[axis] > 1 && array->strides[axis] != packed) needs |= LY_STRIDED;
    packed *= array->shape[axis];
  }
  if (parameter->is_written && may_overlap_itself(array)) needs |= LY_OVERLAPPING;
  for (int other = 0; other < k; ++other) {
    if (is_empty(&arrays[other])) continue;
    const span theirs = span_of(&arrays[other]);
    const bool one_is_written = parameter->is_written || kernel->arrays[other].is_written;
    if (one_is_written && own.begin < theirs.end && theirs.begin < own.end) needs |= LY_OVERLAPPING;
  }
  return needs;
}

static void pass_array(const ly_array* parameter, const liangyi_array* array, uint64_t* slots) {
  static uint64_t nowhere[32]; /* The address of an empty array may be anything. */
  uint64_t* slot = slots + parameter->slot;
  *slot++ = (uintptr_t)(is_empty(array) ? (void*)(nowhere + 16) : array->data);
  for (int axis = 0; axis < parameter->rank; ++axis) *slot++ = (uint64_t)array->shape[axis];
  for (int axis = 0; axis < parameter->axes; ++axis) *slot++ = (uint64_t)stride_of(array, axis);
}

static uint64_t bits_at(const char* scalar, int bytes) {
  union {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
  } x;
  memcpy(&x, scalar, (size_t)bytes);
  return bytes == 1 ? x.u8 : bytes == 2 ? x.u16 : bytes == 4 ? x.u32 : x.u64;
}

/* ---- Calls ---- */

static liangyi_status prepare(liangyi_context* context, const liangyi_array* arrays,
                              const void* const* values) {
  const ly_kernel* kernel = context->kernel;
  const char* missing = kernel->missing_feature();
  if (missing != NULL) {
    REFUSE(LIANGYI_WRONG_CPU, "it was exported for a CPU with %s, which this one lacks", missing);
  }
  int needs = 0;
  for (int k = 0; k < kernel->array_count; ++k) {
    const liangyi_status status = check_array(context, arrays, k);
    if (status != LIANGYI_OK) return status;
    needs |= needs_of(kernel, arrays, k);
  }
  const ly_variant* variant = kernel->variants;
  while ((needs & ~variant->allows) != 0) ++variant;
  context->variant = variant;

  /* Each scatter target has a slot, so this is room for what any task measures. */
  const size_t slot_bytes = 8 * (size_t)variant->slot_count;
  if (!reserve(&context->slots, slot_bytes) || !reserve(&context->measured, 2 * slot_bytes) ||
      !reserve(&context->scratch, (size_t)variant->scratch_bytes)) {
    REFUSE(LIANGYI_OUT_OF_MEMORY, "there is no memory for its working values");
  }
  uint64_t* slots = (uint64_t*)context->slots.data;
  for (int k = 0; k < kernel->array_count; ++k) pass_array(&kernel->arrays[k], &arrays[k], slots);
  for (int k = 0; k < kernel->value_count; ++k) {
    const ly_value* value = &kernel->values[k];
    const int bytes = type_bytes[value->type];
    if (values[k] == NULL) REFUSE(LIANGYI_BAD_POINTER, "'%s' is NULL", value->name);
    for (int i = 0; i < value->count; ++i) {
      slots[value->slot + i] = bits_at((const char*)values[k] + i * bytes, bytes);
    }
  }
  slots[LY_SCRATCH_SLOT] = (uintptr_t)context->scratch.data;
  slots[LY_SEED_SLOT] = ly_launch_seed(context->seed, ++context->launches);
  return LIANGYI_OK;
}

static void run_task(liangyi_context* context, const ly_task* task) {
  uint64_t* slots = (uint64_t*)context->slots.data;
  int64_t* measured = (int64_t*)context->measured.data;
  if (task->policy == LY_SERIAL) {
    task->run(slots, &context->host, 0, 1);
    return;
  }
  for (int k = 0; k < task->scatter_count; ++k) {
    slots[task->scatters[k].private_slot] = slots[task->scatters[k].shared_slot];
  }
  task->measure(slots, &context->host, measured);
  if (measured[LY_UNITS] > 0 && !liangyi_share_task(context, task, measured)) {
    task->run(slots, &context->host, 0, measured[LY_UNITS]);
  }
}

liangyi_status liangyi_call(liangyi_context* context, const ly_kernel* kernel,
                            const liangyi_array* arrays, const void* const* values,
                            void* const* results) {
  if (context == NULL) return LIANGYI_BAD_POINTER;
  context->message[0] = '\0';
  if (kernel->version != LIANGYI_INTERFACE_VERSION) {
    say(context, "the kernel has the interface version %d, but the runtime has %d; export again",
        kernel->version, LIANGYI_INTERFACE_VERSION);
    return LIANGYI_WRONG_VERSION;
  }
  context->kernel = kernel;
  context->has_failed = false;
  const liangyi_status status = prepare(context, arrays, values);
  if (status != LIANGYI_OK) return status;

  const uint64_t callers_mode = swap_float_mode(float_mode(kernel->flushes_denormals));
  for (int k = 0; k < context->variant->task_count && !context->has_failed; ++k) {
    run_task(context, &context->variant->tasks[k]);
  }
  swap_float_mode(callers_mode);
  if (context->has_failed) return LIANGYI_KERNEL_FAILED;

  for (int k = 0; k < kernel->result_count; ++k) {
    const ly_value* result = &kernel->results[k];
    const int bytes = type_bytes[result->type];
    for (int i = 0; results[k] != NULL && i < result->count; ++i) {
      const char* from = context->scratch.data + 8 * (result->slot + i);
      memcpy((char*)results[k] + i * bytes, from, (size_t)bytes);
    }
  }
  return LIANGYI_OK;
}

liangyi_array liangyi_packed(const void* data, liangyi_type type, int ndim, const int64_t* shape) {
  liangyi_array array = {(void*)(uintptr_t)data, (int32_t)type, ndim, {0}, {0}};
  uint64_t stride = 1;
  for (int axis = (int)least(ndim, LIANGYI_MAX_AXES) - 1; axis >= 0; --axis) {
    array.shape[axis] = shape[axis];
    array.strides[axis] = (int64_t)stride;
    stride *= (uint64_t)shape[axis];
  }
  return array;
}

liangyi_array liangyi_1d(const void* data, liangyi_type type, int64_t n) {
  return liangyi_packed(data, type, 1, &n);
}

liangyi_array liangyi_2d(const void* data, liangyi_type type, int64_t n, int64_t m) {
  const int64_t shape[] = {n, m};
  return liangyi_packed(data, type, 2, shape);
}

liangyi_array liangyi_3d(const void* data, liangyi_type type, int64_t n, int64_t m, int64_t k) {
  const int64_t shape[] = {n, m, k};
  return liangyi_packed(data, type, 3, shape);
}

liangyi_context* liangyi_open(int threads) {
  liangyi_context* context = (liangyi_context*)calloc(1, sizeof *context);
  if (context == NULL) return NULL;
  context->host.report = report;
  context->team = liangyi_open_team(threads);
  return context;
}

void liangyi_close(liangyi_context* context) {
  if (context == NULL) return;
  liangyi_close_team(context->team);
  free(context->slots.data);
  free(context->scratch.data);
  free(context->measured.data);
  free(context);
}

const char* liangyi_message(const liangyi_context* context) {
  return context != NULL ? context->message : "the context is NULL";
}

void liangyi_seed(liangyi_context* context, uint64_t seed) {
  if (context == NULL) return;
  context->seed = seed;
  context->launches = 0;
}

int liangyi_interface_version(void) { return LIANGYI_INTERFACE_VERSION; }
