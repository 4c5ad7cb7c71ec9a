"""From values to bytes and back: plain trees, patches between them, and sealed records."""
