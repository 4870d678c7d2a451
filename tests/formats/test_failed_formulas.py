import openpyxl
import pytest

import hvdc_jax as hj


def test_a_failed_formula_in_a_channel_map_is_not_a_scale_of_one(tmp_path):
    book = openpyxl.Workbook()
    for row in (["channel", "scale"], ["Ia", 2], ["Ib", "#DIV/0!"]):
        book.active.append(row)
    book.save(tmp_path / "map.xlsx")
    with pytest.raises(hj.InputError, match="cell B3"):
        hj.ChannelMap.load(tmp_path / "map.xlsx")
