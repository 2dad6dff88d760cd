"""The targets in Python, under atheris. Each may refuse its input, but only with an Error."""

import gc
import sys
from types import FunctionType

import atheris

import unibpf
from tests.support import signed
from unibpf.net.classes import classes
from unibpf.net.graph import Configuration
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.spec import Spec

KEY = unibpf.Key()


def spec(data):
    parsed = Spec(data.decode(errors="replace"))
    assert Spec(str(parsed)) == parsed
    repr(parsed)
    # A guest's spec goes on to configure the verifier.
    unibpf.verify(sys.argv[2], spec=parsed)


def click(data):
    repr(Configuration(data.decode(errors="replace")))


def notes(data):
    repr(Bundle(signed(data + bytes(-len(data) % 8), KEY)))


def main():
    target = globals()[sys.argv[1]]

    def one(data):
        try:
            target(data)
        except unibpf.Error:
            return

    # atheris cannot do this at import, behind the loader of an editable install.
    classes()
    for each in gc.get_objects():
        if isinstance(each, FunctionType) and (each.__module__ or "").startswith("unibpf."):
            atheris.instrument_func(each)
    atheris.Setup([sys.argv[0], *sys.argv[3:]], one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
