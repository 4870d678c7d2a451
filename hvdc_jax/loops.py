"""How XLA is to compile a loop of very many small steps, such as a simulator's."""

SMALL_STEPS = {
    # A step takes microseconds, which is less than it costs to hand a part of it to another thread.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # At a higher level, LLVM unrolls a short inner loop before it can vectorise it.
    "xla_backend_optimization_level": 1,
}
