"""The judge of generated programs tells right findings from false ones."""

import pytest

from support.verdicts import judge_rows

PLANTED = {"kind": "imbalance", "ranks": [1, 2, 4], "name": "solve", "related": ["leaf"]}
RIGHT = {"kind": "imbalance", "ranks": "1-2,4", "name": "solve", "saving_s": 0.3}


@pytest.mark.parametrize(
    "changes, lacks_cores, is_miss, wrong",
    [
        ([{}], False, False, 0),
        ([], False, True, 0),
        ([{"name": "leaf"}], False, True, 0),
        ([{"ranks": "1-2"}], False, True, 0),
        ([{"ranks": "1-4"}], False, True, 1),
        ([{"name": "decoy"}], False, True, 1),
        ([{}, {"name": "decoy", "saving_s": 0.04}], False, False, 0),
        ([{}, {"kind": "hang", "saving_s": None}], False, False, 1),
        ([{"kind": "off-cpu"}, {"kind": "masked imbalance"}], True, False, 0),
        ([{"kind": "off-cpu"}, {"kind": "masked imbalance"}], False, True, 2),
    ],
)
def test_rows_are_judged_by_the_truth(changes, lacks_cores, is_miss, wrong):
    truth = {"first": PLANTED, "others": [], "lacks_cores": lacks_cores}
    judgement = judge_rows([RIGHT | change for change in changes], 1, truth)
    assert (bool(judgement.miss), len(judgement.wrong)) == (is_miss, wrong)
