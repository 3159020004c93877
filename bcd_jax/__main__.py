"""`python -m bcd_jax` is the `bcd` command."""

from bcd_jax.cli import main

raise SystemExit(main())
