"""`explore` on unchanged apps: the edges that it reaches, its speed and its memory."""
