"""The optimizers, by the names that users type."""

from gridcast.tuning.optimizers.ba import Bat
from gridcast.tuning.optimizers.base import Optimizer
from gridcast.tuning.optimizers.bbo import Biogeography
from gridcast.tuning.optimizers.bee_colony import BeeColony
from gridcast.tuning.optimizers.bmo import Barnacles
from gridcast.tuning.optimizers.building_ga import BuildingGenetic
from gridcast.tuning.optimizers.de import DifferentialEvolution
from gridcast.tuning.optimizers.doavns import DiversityOrientedVNS
from gridcast.tuning.optimizers.fep import FastEvolutionaryProgramming
from gridcast.tuning.optimizers.firefly import Firefly
from gridcast.tuning.optimizers.ga import Genetic
from gridcast.tuning.optimizers.ggo import GreylagGoose
from gridcast.tuning.optimizers.gwo import GreyWolf
from gridcast.tuning.optimizers.hho import HarrisHawks
from gridcast.tuning.optimizers.ihow import IHow
from gridcast.tuning.optimizers.jaya import Jaya
from gridcast.tuning.optimizers.mvo import MultiVerse
from gridcast.tuning.optimizers.pdo import PrairieDog
from gridcast.tuning.optimizers.pso import ParticleSwarm
from gridcast.tuning.optimizers.random_search import RandomSearch
from gridcast.tuning.optimizers.rsa import ReptileSearch
from gridcast.tuning.optimizers.sa import Annealing
from gridcast.tuning.optimizers.scho import SinhCosh
from gridcast.tuning.optimizers.tpe import ParzenEstimator
from gridcast.tuning.optimizers.vns import VariableNeighbourhood
from gridcast.tuning.optimizers.woa import Whale
from gridcast_core.errors import UserError

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "ggo": GreylagGoose,
    "pdo": PrairieDog,
    "ihow": IHow,
    "doavns": DiversityOrientedVNS,
    "vns": VariableNeighbourhood,
    "ga": Genetic,
    "building_ga": BuildingGenetic,
    "pso": ParticleSwarm,
    "de": DifferentialEvolution,
    "abc": BeeColony,
    "rsa": ReptileSearch,
    "scho": SinhCosh,
    "hho": HarrisHawks,
    "gwo": GreyWolf,
    "woa": Whale,
    "bbo": Biogeography,
    "jaya": Jaya,
    "mvo": MultiVerse,
    "ba": Bat,
    "sa": Annealing,
    "fep": FastEvolutionaryProgramming,
    "firefly": Firefly,
    "bmo": Barnacles,
    "random": RandomSearch,
    "tpe": ParzenEstimator,
}

# The papers' other spellings. A binary form is the same optimizer with its coordinates read as yes or no.
ALIASES = {"bihow": "ihow", "bpdo": "pdo", "bggo": "ggo", "abmo": "bmo", "sao": "sa", "fa": "firefly"}


def optimizer_name(typed: str) -> str:
    """Return the key in `OPTIMIZERS` of a name in any letter case."""
    name = typed.strip().lower().replace("-", "_").replace(" ", "_").removesuffix("_search")
    name = ALIASES.get(name, name)
    if name not in OPTIMIZERS:
        raise UserError(f"There is no optimizer '{typed}'. Choose from: {', '.join(OPTIMIZERS)}.")
    return name
