"""`python -m bayesd.cli`, which needs no script on the PATH."""

from bayesd.cli.main import main

main()
