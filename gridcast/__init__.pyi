from .forecast.features.task import Task
from .forecast.fitting import fit
from .forecast.forecaster import Forecaster
from .forecast.many import forecast_many
from .forecast.models.base import Model
from .forecast.place import Place
from .forecast.settings import ForecastSettings
from .jobs.age import age
from .jobs.backtest import backtest
from .jobs.compare_tariffs import compare_tariffs
from .jobs.demo import demo
from .jobs.explain import explain
from .jobs.forecasting import forecast_day, train
from .jobs.life import life
from .jobs.many_sites import plan_sites
from .jobs.node import export_node, train_node
from .jobs.node_link import check_node, push_node
from .jobs.plan import plan
from .jobs.pretrain import pretrain
from .jobs.public_sites import fetch_dataset, list_datasets
from .jobs.reading import init_site, read
from .jobs.schedule import schedule
from .jobs.simulate import simulate
from .jobs.size import size
from .jobs.tune import compare_optimizers, tune
from .reexports import (
    Microgrid,
    Mode,
    Order,
    Outlook,
    Plan,
    PlanningFailed,
    Readings,
    SetPoints,
    State,
    UserError,
    age_log,
    control,
)
from .reexports.node import emulate
from .reexports.solving import Scheduler
from .results.day_plan import DayPlan
from .runtime.site_runtime import SiteRuntime
from .service.month import savings
from .site import Site, load_site
from .tuning import Choice, Float, Integer, minimize
from .tuning.statistics import significance

__all__ = [
    "Choice",
    "DayPlan",
    "Float",
    "ForecastSettings",
    "Forecaster",
    "Integer",
    "Microgrid",
    "Mode",
    "Model",
    "Order",
    "Outlook",
    "Place",
    "Plan",
    "PlanningFailed",
    "Readings",
    "Scheduler",
    "SetPoints",
    "Site",
    "SiteRuntime",
    "State",
    "Task",
    "UserError",
    "age",
    "age_log",
    "backtest",
    "check_node",
    "compare_optimizers",
    "compare_tariffs",
    "control",
    "demo",
    "emulate",
    "explain",
    "export_node",
    "fetch_dataset",
    "fit",
    "forecast_day",
    "forecast_many",
    "init_site",
    "life",
    "list_datasets",
    "load_site",
    "minimize",
    "plan",
    "plan_sites",
    "pretrain",
    "push_node",
    "read",
    "savings",
    "schedule",
    "significance",
    "simulate",
    "size",
    "train",
    "train_node",
    "tune",
]
