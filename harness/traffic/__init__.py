"""`record --run`: making scenarios of the runs that a user's own server, script or test suite makes.

`command` starts it with `startup/` on its path, which installs `inside/` in each of its Python processes that
loads the app. There each run of the target is recorded by itself, and sent to the `collector`. Once the
command has ended, `conversations` joins the runs of each thread, `merging` makes one recording of each
conversation, and `saving` stores it as a scenario.

A run is held in memory until then. A secret that one turn gave away may be quoted by the next, in another
process, so only a whole conversation can be scrubbed.
"""
