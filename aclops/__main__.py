"""`python -m aclops`."""

import sys

from aclops.cli.main import main

sys.exit(main())
