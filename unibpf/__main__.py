import sys

from unibpf.cli import main

sys.exit(main())
