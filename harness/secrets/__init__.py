"""Finding secrets, and keeping them out of all that is stored or shown."""
