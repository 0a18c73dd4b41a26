"""pyproject.toml declares what the packages import, and nothing else."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
IMPORT = re.compile(r"^ *(?:import (\w+)(?:[\w.]*(?: as \w+)?)(?: +#.*)?$|from (\w+)[\w.]* import )", re.M)
DATA_ONLY = {"tzdata"}


def normal(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_the_declared_dependencies_are_those_that_are_imported():
    packages = [ROOT / folder for folder in CONFIG["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
    sources = (path.read_text("utf-8") for package in packages for path in package.rglob("*.py"))
    modules = {plain or dotted for source in sources for plain, dotted in IMPORT.findall(source)}
    modules -= {*sys.stdlib_module_names, *(package.name for package in packages)}
    providers = packages_distributions()
    imported = {normal(providers.get(module, [module])[0]) for module in modules}
    optional = {
        normal(each) for extra in CONFIG["project"]["optional-dependencies"].values() for each in extra
    }
    required = {normal(each) for each in CONFIG["project"]["dependencies"]}
    assert imported - optional - required == set()
    assert required - imported == DATA_ONLY
