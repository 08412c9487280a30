"""Drift-diffusion models of choices and response times.

`__init__.pyi` lists the public names. Each is imported on first use, so that `ddm-engine --help`
need not load Numba. The examples in their docstrings assume these lines:

>>> import ddm_engine as ddm
>>> data = ddm.example_campaign(rows=5000)
>>> fit = ddm.fit(data, ddm.read_model("two-stage").replace(mu1="~ volume + wifi"))
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
