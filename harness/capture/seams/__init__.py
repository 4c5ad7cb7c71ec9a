"""The places where the tape comes between the app and a library, one module for each kind of call."""
