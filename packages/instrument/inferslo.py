"""Provides `inferslo.instrument` where only inferslo-instrument is installed.

Its files are kept in `inferslo_instrument/`, because pip does not count owners: if two distributions shared
`inferslo/`, removing or upgrading one would delete files of the other. Python prefers the full package's
folder to this module when both are in one directory. When it is elsewhere on the path, this defers to it.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_candidates = (Path(entry, "inferslo").absolute() for entry in sys.path)
_own = Path(__file__).with_name("inferslo_instrument") / "inferslo"
_folder = next((folder for folder in _candidates if (folder / "__main__.py").is_file()), _own)
_spec = spec_from_file_location(__name__, _folder / "__init__.py")
assert _spec and _spec.loader
sys.modules[__name__] = module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[__name__])
