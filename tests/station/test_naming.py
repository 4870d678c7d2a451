import pytest

from hvdc_jax.data.mmc_names import ARMS, CURRENTS
from hvdc_jax.station.naming import Kind, Meaning, meaning_of
from hvdc_jax.station.sensors import current_channel

SPELLINGS = {
    "iap": "IA_UP, Iarm_a_p, A相上桥臂电流, Upper arm current L1, iua, I_a_u, i_pa, IUPA, MMC1 Ia+, IBPA, Iarm_top:1",
    "ibn": "IB_DN, Ibl, Station A Iarm_b_low, B相下桥臂电流, Iarm_L2_lower, IarmBLower, Current B bottom, IDNB",
    "icp": "Ic_pos, iCu, Strom Zweig L3 oben, Upper arm current phase 3",
    "Ia": "IA, Isa, IL1, Phase A current, I_R, Iabc_1, Ia_in",
    "Ic": "阀侧C相电流, Iac_c, I_W, Ivc, \uff29\uff43",
}


@pytest.mark.parametrize("channel", CURRENTS)
def test_currents_are_known_by_the_ways_that_they_are_spelled(channel):
    for name in [channel, *filter(None, SPELLINGS.get(channel, "").split(", "))]:
        for unit in "", "kA":
            meaning = meaning_of(name, unit)
            assert meaning.kind in (Kind.ARM_CURRENT, Kind.AC_CURRENT), name
            assert current_channel(meaning.place, meaning.phase) == channel, name


def test_voltages_are_told_apart():
    for index, arm in enumerate(ARMS):
        assert meaning_of(f"v{arm}400") == Meaning(Kind.CAPACITOR_VOLTAGE, index % 3, index // 3, 400)
        assert meaning_of(f"v{arm}_max") == Meaning(Kind.CAPACITOR_VOLTAGE, index % 3, index // 3, "max")
    for name in "Vc_b_low_12", "Ucap_B_dn_12", "Vsm_bn_12", "B相下桥臂子模块12电容电压", "MMC2 Uc_bl12":
        assert meaning_of(name) == Meaning(Kind.CAPACITOR_VOLTAGE, 1, 1, 12), name
    for name in "Vc", "UC", "UL3", "Vcn", "Phase C voltage", "C相电压", "Uac_c":
        assert meaning_of(name) == Meaning(Kind.PHASE_VOLTAGE, 2), name
    for name in "Vdc", "Udc", "Ud", "DC voltage", "直流电压":
        assert meaning_of(name).kind == Kind.DC_VOLTAGE, name


def test_other_channels_claim_nothing():
    for name in "Idc", "Icirc_a", "Ia_ref", "Ia RMS", "A相环流", "Uab", "U_arm_a_up", "Valve hall temperature":
        assert meaning_of(name).kind == Kind.UNRELATED, name
    assert meaning_of("Ia", "MW").kind == Kind.UNRELATED
    for name in "ch1", "Pump current", "gap1", "Bus", "Iq", "", "+", "9" * 5000:
        assert meaning_of(name) == Meaning(Kind.SOME_CURRENT), name
