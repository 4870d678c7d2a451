"""The cost of `mmc_family` by count of sub-modules, in CPU time and without compilation.

python -m benchmarks.mmc_family_simulation [COUNT ...]
"""

import sys
import time

import hvdc_jax as hj

RECORDS = 128  # Whole batches at every size.


def main(counts: list[int]) -> None:
    for count in counts or hj.scenario("mmc_family").submodules:
        scenario = hj.scenario("mmc_family", submodules=count, labels="a_upper", records_per_class=RECORDS)
        seconds = []
        for _ in range(2):
            start = time.process_time()
            hj.simulate(scenario)
            seconds.append(time.process_time() - start)
        first, warm = seconds
        print(
            f"{count:4} sub-modules: {RECORDS / warm:5.0f} records a core-second, and {first - warm:.1f} s to compile"
        )


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]])
