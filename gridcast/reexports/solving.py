"""The public names that load Pyomo, kept apart so that a controller starts without it."""

from gridcast_scheduler.scheduler import Scheduler as Scheduler
