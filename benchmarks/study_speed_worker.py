"""Print the CPU time of one life in gridcast 0.1.0, for the site and days that study_speed.py sends."""

import pickle
import sys
from time import process_time

from gridcast_scheduler.studies.cases import Case
from gridcast_scheduler.studies.life import run_case
from gridcast_scheduler.studies.operators import Stretch
from gridcast_scheduler.studies.settings import LifeSettings

from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.outlook import Outlook

site, stretches, years = pickle.load(sys.stdin.buffer)
keys = ("frame", "scenarios", "end", "data_step", "past")
days = [[Stretch(Outlook(*(outlook[key] for key in keys)), actual)] for outlook, actual in stretches]
started = process_time()
life = run_case(Microgrid.parse(site, "benchmark"), days, Case(), LifeSettings(years=years))
assert not life.figures["failed_plans"]
print(process_time() - started)
