import dataclasses
import itertools

import numpy as np
import pytest

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import ARMS, CURRENTS, TERMINAL_VOLTAGES
from hvdc_jax.formats.conform import picked
from hvdc_jax.station.mapping import propose_map
from tests.station.sinusoids import STATION, healthy, miswired, recording

SIX, NINE = CURRENTS[3:], CURRENTS
CAPACITORS = tuple(f"v{arm}1" for arm in ARMS)
LEGS = [("iap", "ian"), ("ibp", "ibn"), ("icp", "icn")]


def propose(*recordings, station=STATION, given=None, operation=None):
    return propose_map(station, recordings, hj.ChannelMap.of(given), operation)


def restores(outcome, made, truth, channels):
    """Whether the map reads the true signals out of the recording."""
    values = picked(
        made, channels, ["A" if name[0] in "iI" else "V" for name in channels], hj.ChannelMap(outcome.rules)
    )
    wanted = np.column_stack([truth[name] for name in channels])
    return bool((np.abs(values[0] - wanted).max(axis=0) < 0.04 * np.abs(wanted).max(axis=0)).all())


def mends(truth, wrong, channels, **keywords):
    made = recording(wrong, channels)
    return restores(propose(made, **keywords), made, truth, channels)


def operating_point(seed, least=0.15):
    rng = np.random.default_rng([1, seed])
    return {"seed": seed, "power": rng.choice([-1, 1]) * rng.uniform(least, 1), "reactive": rng.uniform(-0.3, 0.3)}


def says(sentences, words):
    return any(words in sentence for sentence in sentences)


@pytest.mark.parametrize("channels", [SIX, NINE, NINE + TERMINAL_VOLTAGES + CAPACITORS])
def test_right_wiring_is_left_as_it_is(channels):
    points = [operating_point(seed, least=0.1) for seed in range(8)]
    points += [{"power": 0, "reactive": 0.3}, {"acb": True}, {"circulating": 0.15}]
    for point in points:
        outcome = propose(recording(healthy(**point), channels))
        assert not outcome.mended, point
        assert all(rule.source == rule.channel and rule.scale == 1 for rule in outcome.rules), point
        assert says(outcome.notes, "A-C-B") == ("acb" in point)


@pytest.mark.parametrize("channels", [SIX, NINE])
def test_every_single_fault_is_mended(channels):
    faults = [{"exchanged": [pair]} for pair in itertools.combinations(channels, 2)]
    faults += [
        {name: scale} for k, name in enumerate(channels) for scale in (-1, (0.5, 1.12, 1000, 0.001, 0.88)[k % 5])
    ]
    for seed, fault in enumerate(faults):
        truth = healthy(**operating_point(seed))
        assert mends(truth, miswired(truth, **fault), channels), fault


def test_with_capacitor_voltages_any_shuffle_and_signs_are_mended():
    for seed in range(20):
        rng, truth = np.random.default_rng(seed), healthy(**operating_point(seed, least=0.3), acb=seed % 3 == 0)
        channels = (SIX, NINE)[seed % 2]
        scales = rng.choice([-1, 1], len(channels)) * rng.permutation([0.5, 3] + [1] * (len(channels) - 2))
        wrong = {
            name: truth[other] * k for name, other, k in zip(channels, rng.permutation(channels), scales, strict=True)
        }
        assert mends(truth, truth | wrong, channels + CAPACITORS), seed


def test_three_faults_at_once_are_mended_from_nine_currents():
    for seed in range(20):
        first, second, third, fourth = np.random.default_rng(seed).permutation(NINE)[:4].tolist()
        truth = healthy(**operating_point(seed))
        assert mends(truth, miswired(truth, [(first, second)], **{third: -1, fourth: 2}), NINE), seed


def test_what_currents_cannot_show_is_said_and_voltages_settle_it():
    truth = healthy(reactive=0.05)
    all_reversed = miswired(truth, **dict.fromkeys(NINE, -1))
    swapped = miswired(truth, LEGS, Ia=-1, Ib=-1, Ic=-1)
    for wrong, words in (all_reversed, "T1 into T2"), (swapped, "other arm"):
        outcome = propose(recording(wrong, NINE))
        assert not outcome.mended and says(outcome.cannot_tell, words)
        assert mends(truth, wrong, (*NINE, "vbn1"))
        assert not says(propose(recording(wrong, (*NINE, "vbn1"))).cannot_tell, words)
        assert mends(truth, wrong, NINE + TERMINAL_VOLTAGES, operation="inverter")
    assert mends(truth, swapped, NINE + TERMINAL_VOLTAGES)
    assert says(propose(recording(all_reversed, NINE + TERMINAL_VOLTAGES)).cannot_tell, "T1 into T2")
    with pytest.raises(hj.InputError, match="show that the converter inverts"):
        propose(recording(truth), operation="rectifier")


def test_miswired_voltages_do_not_move_right_currents():
    truth, channels = healthy(), NINE + TERMINAL_VOLTAGES
    assert mends(truth, miswired(truth, [("Vb", "Vc")], Va=-1, Vdc=-1), channels)
    outcome = propose(recording(miswired(truth, Va=2, Vb=2, Vc=2), channels))
    assert not outcome.mended and says(outcome.notes, "must match ac_voltage")


def test_capacitor_voltages_that_are_logged_late_do_not_move_right_currents():
    truth = healthy(frequency=50, seconds=0.24)
    late = truth | {name: np.roll(truth[name], 13) for name in CAPACITORS}  # By 60 degrees.
    outcome = propose(recording(late, SIX + CAPACITORS))
    assert not outcome.mended and says(outcome.notes, "logged late") and says(outcome.cannot_tell, "T1 into T2")


def test_a_tie_is_refused_until_something_settles_it():
    truth = healthy(power=-0.6)
    wrong = miswired(truth, ian=-1, ibn=-1, icn=-1)
    with pytest.raises(hj.InputError, match=r"cannot be worked out. Either 'ia[pn]' is reversed.*; or 'ia[pn]' is"):
        propose(recording(wrong, SIX))
    assert mends(truth, wrong, SIX, operation="rectifier")
    assert mends(truth, wrong, SIX, given={"ian": {"reverse": "yes"}})
    with pytest.raises(hj.InputError, match="no majority"):
        propose(recording(miswired(truth, ian=0.5, ibn=0.5, icn=0.5), SIX))
    with pytest.raises(hj.InputError, match="cannot be worked out"):
        propose(recording(miswired(healthy(power=0, reactive=0.5), LEGS[:1]), SIX))


@pytest.mark.parametrize("channels", [SIX, NINE])
def test_nameless_currents_are_found_among_other_channels(channels):
    for seed in range(6):
        rng, truth = np.random.default_rng(seed), healthy(**operating_point(seed, least=0.4))
        signals = miswired(truth, ibn=-1) | {"Idc": sum(truth[name] for name in SIX[:3]), "idle": 0 * truth["Ia"]}
        order = rng.permutation([*channels, "Idc", "idle", "Va", "Vb", "Vc", "vap1"]).tolist()
        scale = (1, 1e-3)[seed % 2]
        names = [f"ch{k}" for k in range(len(order))]
        made = recording({name: signals[name] * scale for name in order}, order, names, [""] * len(order))
        outcome = propose(made)
        assert [rule.channel for rule in outcome.rules] == list(channels)
        assert says(outcome.cannot_tell, "order of the channels")
        arms = picked(made, SIX, ["A"] * 6, hj.ChannelMap(outcome.rules))[0]
        assert np.abs(arms[:, :3].sum(axis=1) - signals["Idc"]).max() < 0.1 * STATION.rated_arm_current
        legs = [{order[names.index(rule.source)] for rule in outcome.rules if rule.channel in leg} for leg in LEGS]
        assert sorted(map(sorted, legs)) == sorted(map(sorted, LEGS))


def test_a_recorder_s_names_are_mapped():
    truth, channels = healthy(), NINE + TERMINAL_VOLTAGES + CAPACITORS
    names = ["IL1", "IL2", "IL3", *(f"{phase}相{side}桥臂电流" for side in "上下" for phase in "ABC")]
    names += ["UL1", "UL2", "UL3", "Udc", *(f"Uc_{phase}_{side}_0" for side in ("up", "low") for phase in "abc")]
    made = recording(truth | {"Ia_grid": np.roll(truth["Ia"], 7) / 3}, [*channels, "Ia_grid"], [*names, "Ia_grid"])
    outcome = propose(made)
    assert restores(outcome, made, truth, channels) and not outcome.mended and says(outcome.notes, "from 0")


def test_a_given_map_is_mended_and_keeps_its_other_rules():
    truth = healthy()
    made = recording(miswired(truth, iap=0.01, ibp=2), SIX, ["x", "y", *SIX[2:]], ["V", *"AAAAA"])
    given = {"iap": {"source": "x", "scale": -100, "unit": "A"}, "ibp": {"source": "y", "unit": "kA"}, "gap1": "fire"}
    outcome = propose(made, given=given)
    assert restores(outcome, made, truth, SIX) and outcome.rules[-1].source == "fire"
    with pytest.raises(hj.InputError, match="no channel 'z', which the channel map names"):
        propose(made, given={"iap": "z"})


def test_ac_currents_behind_a_transformer_give_way_to_the_arms():
    truth = healthy()
    shifted = {name: (truth[name] - truth[NINE[(k + 1) % 3]]) / np.sqrt(3) for k, name in enumerate(NINE[:3])}
    made = recording(miswired(truth, ian=-1) | shifted, NINE)
    outcome = propose(made)
    assert says(outcome.notes, "behind a transformer")
    values = picked(made, NINE, ["A"] * 9, hj.ChannelMap(outcome.rules))[0]
    np.testing.assert_allclose(values[:, 0], truth["iap"] - truth["ian"], atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "channels", "words"),
    [
        ({"frequency": 60}, SIX, "alternate at about 50 Hz"),
        ({"rated_power": 5e6}, SIX, "times their rated current"),
        ({"rated_power": 600e6}, SIX, "no load"),
        ({"ac_voltage": 6.06e3}, SIX, "power factor of 1.7"),
        ({"dc_voltage": 16e3}, (*SIX, "Vdc"), r"'Vdc' reads 2e\+04 V"),
        ({"submodules": 12}, (*SIX, "vap1"), "Correct submodules or dc_voltage"),
    ],
)
def test_a_wrong_nameplate_is_refused(changes, channels, words):
    ratings = {key: getattr(STATION, key) for key in ("rated_power", "dc_voltage", "ac_voltage", "frequency")}
    with pytest.raises(hj.InputError, match=words):
        propose(recording(healthy(), channels), station=hj.Station(**ratings | {"submodules": 24} | changes))


def test_unfit_recordings_are_refused_with_the_cause():
    truth, noise = healthy(), np.random.default_rng(0).standard_normal(1000)
    cases = {
        "no load": recording(healthy(power=0, reactive=0), NINE),
        "'ibn' is dead": recording(truth | {"ibn": noise}, SIX),
        "'Ic' is dead": recording(truth | {"Ic": 0 * noise + 3}, NINE),
        "only 5 channels": recording(truth, SIX[1:]),
        "too short": recording(healthy(seconds=0.05), SIX),
        "recorded twice": recording(truth | {"ibn": truth["ian"]}, SIX),
        "one DC part": recording(truth | {"ibn": truth["ibn"] - truth["ibn"].mean()}, SIX),
        "several converters": recording(truth, SIX * 2, [f"MMC{k} {name}" for k in (1, 2) for name in SIX]),
        "wrong arm": recording(miswired(truth, [("vap1", "vbp1")])),
        "up to sub-module 30": recording(truth, (*SIX, "vap1"), (*SIX, "vap30")),
        "is in 'pu'": recording(truth, SIX, units=["pu"] * 6),
    }
    for words, made in cases.items():
        with pytest.raises(hj.InputError, match=words):
            propose(made)


def test_gaps_and_channels_that_only_some_recordings_have_do_no_harm():
    first = recording(miswired(healthy(), icp=-1))
    values = first.values.copy()
    values[100:130] = np.nan
    later = recording(miswired(healthy(1, power=-0.5), icp=-1), NINE[::-1])
    assert propose(dataclasses.replace(first, values=values), later).mended == ("'icp' is reversed",)
