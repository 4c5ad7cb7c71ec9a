"""The bodies of calls: the tools, captured functions and model subclasses that a replay does not run.

A replay may skip a body only if it is the code that gave the recorded answer. `fingerprint` tells whether it
is, and `reruns` runs one that is not, on the calls that were recorded inside it, and compares what it does.
"""
