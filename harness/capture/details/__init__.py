"""What reaches a call besides the request that it is matched by.

A seam gives these details through `Request.details`, in parts: `headers`, a model's `connection` and its
fields (both from `models`), and the `config` of a run. The `log` keeps them until the run is over. They may
hold noise, so they never decide which answer a call gets: the judge compares what is steady in them.
"""
