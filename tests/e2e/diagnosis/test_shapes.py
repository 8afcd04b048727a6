"""The verdict is true for generated programs. scripts/check-verdicts.sh runs many more."""

import pytest

from support.mpi import OPENMPI
from support.verdicts import Judgement, judge, record, shape_of


@pytest.mark.parametrize("seed", [1, 4, 8, 9, 14, 21, 28], ids=shape_of)
def test_the_planted_fault_leads_and_no_finding_is_wrong(tmp_path, seed):
    record(seed, tmp_path, OPENMPI)
    assert judge(tmp_path) == Judgement(miss="", wrong=[])
