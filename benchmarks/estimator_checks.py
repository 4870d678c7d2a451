"""All of scikit-learn's checks of an estimator, on `hj.Classifier`.

    python -m benchmarks.estimator_checks [METHOD]

They train on some 30 shapes of data, each of which takes a compilation. The exit status is 1 if one fails.
"""

import collections
import sys

from sklearn.utils.estimator_checks import check_estimator

import hvdc_jax as hj

if __name__ == "__main__":
    hj.configure()
    outcomes = check_estimator(hj.Classifier(*sys.argv[1:2]), on_skip=None, on_fail=None)
    for outcome in outcomes:
        if outcome["status"] != "passed":
            print(outcome["status"], outcome["check_name"], str(outcome["exception"])[:400])
    print(dict(collections.Counter(outcome["status"] for outcome in outcomes)))
    sys.exit(any(outcome["status"] == "failed" for outcome in outcomes))
