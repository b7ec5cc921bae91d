/* A CUDA driver for an sm_90 that runs nothing. It saves each module's PTX in $MUTE_FOLDER, and
 * lists there the kernels that are launched. gpu_counts.py adds all other functions, which succeed.
 */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE* open_in_folder(const char* name, const char* mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("MUTE_FOLDER"), name);
  return fopen(path, mode);
}

int cuDriverGetVersion(int* version) { return *version = 12040, 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int room, int device) { return strncpy(name, "mute", room), device; }
int cuDeviceTotalMem_v2(size_t* bytes, int device) { return *bytes = 16ULL << 30, device; }
int cuMemGetInfo_v2(size_t* unused, size_t* total) { return *unused = *total = 16ULL << 30, 0; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return *blocks = 8, 0; }

int cuDeviceGetAttribute(int* value, int attribute) {
  /* By CUdevice_attribute: threads, sizes, shared memory, the warp, processors, the capability. */
  static const int values[] = {[1] = 1024,   [2] = 1024, [5] = INT32_MAX, [8] = 49152,
                               [10] = 32,    [16] = 132, [39] = 2048,     [41] = 1,
                               [75] = 9,     [97] = 232448, [106] = 32};
  *value = attribute < (int)(sizeof values / sizeof *values) ? values[attribute] : 0;
  return 0;
}

int cuMemAlloc_v2(void** address, size_t bytes) { return (*address = calloc(1, bytes)) ? 0 : 2; }
int cuMemAllocManaged(void** address, size_t bytes) { return cuMemAlloc_v2(address, bytes); }
int cuMemHostAlloc(void** address, size_t bytes) { return cuMemAlloc_v2(address, bytes); }
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
  return (void)from, memset(to, 0, bytes), 0;
}

int cuModuleLoadDataEx(intptr_t* module, const char* text) {
  static intptr_t count = 0;
  char name[32];
  snprintf(name, sizeof name, "%ld.ptx", (long)(*module = ++count));
  FILE* file = open_in_folder(name, "w");
  fputs(text, file);
  return fclose(file);
}

int cuModuleGetFunction(char** function, intptr_t module, const char* name) {
  const size_t room = strlen(name) + 32;
  snprintf(*function = malloc(room), room, "%ld %s\n", (long)module, name);
  return 0;
}

int cuLaunchKernel(const char* function) {
  FILE* file = open_in_folder("launches", "a");
  fputs(function, file);
  return fclose(file);
}
