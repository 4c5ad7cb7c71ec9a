"""`agno-port explore`: running both sides on variations of a recording, with invented answers."""
