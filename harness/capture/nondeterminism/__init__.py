"""The clock and randomness, which the app reads without making a call.

Intercepting a random draw costs 13 to 23 µs. If the app calls `datetime.now`, each call of it by a library
costs about 1 µs more too.
"""
