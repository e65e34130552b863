"""What `import opwell` costs and offers."""

import inspect
from importlib import resources

import opwell
from tests.support.processes import run_python

IMPORT_AND_LOOK = """
import os, sys
import numpy

def holdings():
    return sorted(os.listdir("/proc/self/fd")), sorted(os.listdir("/proc/self/task"))

before, modules, events = holdings(), set(sys.modules), []
sys.addaudithook(lambda event, _: events.append(event))
import opwell
opwell.default_client()

assert holdings() == before
assert not [event for event in events if event.startswith(("socket.", "subprocess."))]
loaded = {name.partition(".")[0] for name in sys.modules.keys() - modules}
packages = {name for name in loaded - sys.stdlib_module_names if "cython" not in name}
assert packages <= {"google", "numpy", "opwell"}, packages
assert not loaded & {"asyncio", "multiprocessing"}, loaded
libraries = open("/proc/self/maps").read()
assert not [name for name in ("libcuda", "libamdhip", "libhsa") if name in libraries]
"""


def test_it_loads_only_numpy_and_protobuf_and_opens_nothing():
    run_python(IMPORT_AND_LOOK)


def test_the_package_is_marked_as_typed():
    assert (resources.files(opwell) / "py.typed").is_file()


def test_every_public_name_has_a_docstring():
    def public_things():
        for module in (opwell, opwell.image, opwell.steps):
            for name in module.__all__:
                yield name, (thing := getattr(module, name))
                for member, value in vars(thing).items() if inspect.isclass(thing) else ():
                    if member[0] != "_" and (callable(value) or isinstance(value, property)):
                        yield f"{name}.{member}", value

    assert not [name for name, thing in public_things() if not inspect.getdoc(thing)]
