"""Random kernels, checked against an evaluator that shares no code with the compiler.

case       a kernel's source and its data
generator  makes a case from a seed, with `statements`, `expressions`, `accesses` and `scope`,
           or leaves it to `dependences` or `idioms`
reference  evaluates a case, with `scalars` and `memory`
runner     runs a case under each configuration, and compares
shrinker   cuts a failing case down
hunt       does all of that for a range of seeds; what it finds goes into `fixed_cases`
against_taichi  runs the same cases on the Taichi wheel, through `taichi_worker`
"""
