"""From a laptop to a running grid: `gridnet up`, `run`, `cp` and `down`.

`site/` runs on the sites' frontends, and takes the `orders` that the rest sends it over one login each.
"""

from importlib.util import find_spec

from gridnet.deploy.errors import DeployError

if not all(map(find_spec, ["fsspec", "packaging", "psij", "psutil"])):
    raise DeployError('this needs the deploy extra: in the clone, run pip install ".[deploy]"')
