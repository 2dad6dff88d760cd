# Installs the Unikraft library, with all its sources, as unibpf/built/sdk.
