"""`python -m oatlab`, which is also how `torchrun -m oatlab` starts each process."""

from oatlab.cli import main

raise SystemExit(main())
