import pytest
from pytest import approx

from benchmarks.scheduler_days import PLAIN_SITE, real_days
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.state import State

# EMHASS 0.18.7 at a gap of 1e-6, from benchmarks/scheduler_emhass.py.
EMHASS_COSTS = [
    *(-11.3072, -4.0417, -7.8864, -12.3831, -32.101, -6.8474, 3.0, 53.9168, 50.4197, -57.7302),
    *(-61.2689, -63.7847, -8.5146, 1.0272, -59.0212, 17.3102, -10.0042, -59.6651, -69.708, -31.8309),
    *(1.4194, -53.1983, -55.3841, -32.3227, 8.4086, -22.3762, -2.2416, 4.0172),
]


@pytest.mark.real_data
def test_the_optimum_of_real_days_is_that_of_emhass():
    microgrid = Microgrid.parse(PLAIN_SITE, "site")
    scheduler, state = Scheduler(microgrid), State().with_soc(microgrid, 0.5)
    for day, theirs in zip(real_days(), EMHASS_COSTS, strict=True):
        ours = scheduler.plan(Outlook(day), state).cost.total
        # At prices just below zero EMHASS prefers exporting to curtailing early, which costs it a little.
        assert ours == approx(theirs, abs=0.02 if day["price"].min() < 0 else 1e-3)
        assert ours <= theirs + 1e-3
