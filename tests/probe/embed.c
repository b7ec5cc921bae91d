/* Uses all of liangyi/probe.h, rightly and wrongly, and then behaves as liangyi-probe does. */

#include <liangyi/probe.h>
#include <stdio.h>
#include <string.h>

static int set_ups, tear_downs;
static volatile int64_t steps;

static const char* set_up(void* state) {
  ++set_ups;
  return strcmp(state, "skip") == 0 ? "=1+1" : NULL;
}

static void run(void* state, int64_t repeats) {
  (void)state;
  while (repeats-- > 0) ++steps;
}

static int is_correct(void* state) { return strcmp(state, "right") == 0 && steps > 0; }

static void tear_down(void* state) {
  (void)state;
  ++tear_downs;
}

static void add(liangyi_probe* probe, const char* name, const char* unit, char* state) {
  const liangyi_probe_case added = {name, "cpu", unit, 1, state, set_up, run, is_correct, tear_down};
  if (liangyi_probe_register(probe, &added) != 0) puts(liangyi_probe_error(probe));
}

int main(int argc, char** argv) {
  const char* flags[] = {"--device=cpu", "--filter=mine", "--runs=2", "--runs=many"};
  liangyi_probe* probe = liangyi_probe_create();
  add(probe, "mine, \"good\"", "ns", "right");
  add(probe, "mine, \"good\"", "ns", "right");
  add(probe, "mine/absent", "furlongs", "skip");
  add(probe, "mine/absent", "GB/s", "skip");
  add(probe, "mine/wrong", "GFLOP/s", "wrong");

  if (liangyi_probe_run(probe, 4, flags) != 0) puts(liangyi_probe_error(probe));
  if (liangyi_probe_run(probe, 3, flags) != 0) puts(liangyi_probe_error(probe));
  const liangyi_probe_result* result = NULL;
  for (size_t k = 0; (result = liangyi_probe_result_at(probe, k)) != NULL; ++k) {
    printf("%s %zu %s|", result->status, result->sample_count, result->reason);
  }
  printf("\nset up %d, torn down %d\n", set_ups, tear_downs);
  puts(strstr(liangyi_probe_json(probe), "cpu/mine/wrong") != NULL ? "json" : "no json");

  const int status = liangyi_probe_main(probe, argc, argv);
  liangyi_probe_destroy(probe);
  return status;
}
