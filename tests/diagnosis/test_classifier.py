"""scikit-learn's own checks of an estimator."""

import numpy as np
import pytest
from sklearn.utils import estimator_checks

import hvdc_jax as hj
from hvdc_jax.methods import table
from tests.toys import arm_currents

# Each shape of data takes a compilation, so these are the checks that train on few. `python -m
# benchmarks.estimator_checks` runs them all.
QUICK = """check_estimator_cloneable check_estimator_repr check_no_attributes_set_in_init check_estimators_unfitted
check_do_not_raise_errors_in_init_or_set_params check_parameters_default_constructible check_set_params
check_get_params_invariance check_valid_tag_types check_complex_data check_estimators_empty_data_messages
check_classifiers_regression_target check_supervised_y_no_nan check_fit2d_1sample check_fit1d check_requires_y_none
check_n_features_in_after_fitting"""


@pytest.mark.parametrize("name", QUICK.split())
def test_scikit_learns_check(name):
    getattr(estimator_checks, name)("Classifier", hj.Classifier("softmax", calibrate=False))


def test_channel_names_and_the_rate_reach_the_method():
    data, seen = arm_currents(per_class=2), []

    def adapt(method, data):
        seen.append(table.METHODS["arm_net"].adapted(data).module.frame_time)
        raise hj.InputError("seen")

    method = hj.Method("spy", table.METHODS["softmax"].module, adapt=adapt)
    with pytest.raises(hj.InputError, match="seen"):
        hj.Classifier(method, calibrate=False, channels=data.channels, sample_rate=1000).fit(data.signals, data.labels)
    assert np.allclose(seen, 1e-3)
    with pytest.raises(hj.InputError, match="nine currents"):
        hj.Classifier("arm_net").fit(data.signals, data.labels)
