"""From a source file to a signed bundle. It never talks to a guest: it is given a spec."""
